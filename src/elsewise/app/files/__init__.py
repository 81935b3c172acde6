"""Model files, output files and job folders."""
