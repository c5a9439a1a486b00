"""The operating system, its kernel, and what the site has made of them."""
