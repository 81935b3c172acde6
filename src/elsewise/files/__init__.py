"""The one reader of table files: `formats` gives the cells as stored, and `cells` gives them their types."""
