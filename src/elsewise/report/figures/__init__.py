"""The drawings as Matplotlib figures. The pages draw their own, which follow the theme and the width."""
