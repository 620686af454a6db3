"""The update rules, a family to a module. In each, `w` is a weight, `g` its gradient, `h` the settings."""
