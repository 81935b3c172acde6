"""Names and values that must stay text."""

MARKUP = "<img src=x onerror=document.title='run'>"
COLUMN = f"</script>{MARKUP} $a_$ {{0}} 価格"
VALUE = f'"><b id=injected>{MARKUP}'
