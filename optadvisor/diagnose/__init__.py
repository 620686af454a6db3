"""Users' own loss logs: reading them, and naming what they show."""
