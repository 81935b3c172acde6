"""One self-contained HTML page from a template."""

from base64 import b64encode
from functools import cache
from html import escape

from jinja2 import Environment, PackageLoader, StrictUndefined

from elsewise.results.shares import percent


def render(template: str, **values: object) -> str:
    """Fill a template. Every value is escaped, so users' text stays text."""
    return environment().get_template(template).render(values)


def data_url(content: bytes, media_type: str) -> str:
    """Content that travels inside the page."""
    return f"data:{media_type};base64,{b64encode(content).decode()}"


def picture_url(picture: bytes) -> str:
    return data_url(picture, "image/png" if picture.startswith(b"\x89PNG") else "image/jpeg")


def inline(page: str) -> str:
    """A page in a frame of its own, so that its styles and a notebook's leave each other alone."""
    style = "width:100%;height:42rem;border:0"
    return f'<iframe srcdoc="{escape(page)}" sandbox="allow-scripts allow-modals" style="{style}"></iframe>'


@cache
def environment() -> Environment:
    made = Environment(
        loader=PackageLoader("elsewise.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.filters |= {"data_url": data_url, "picture_url": picture_url, "percent": percent}
    made.filters |= {"thousands": "{:,}".format, "css_share": "{:.1%}".format}
    return made
