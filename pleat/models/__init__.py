"""Model access: one interface over every wire, with windows and rejections."""
