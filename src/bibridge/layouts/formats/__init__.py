"""The layouts of files. Each module here is imported by `layouts.layout`, so a new one needs no other edit."""
