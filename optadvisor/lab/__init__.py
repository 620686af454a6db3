"""The survey's experiments. Only `valley` and the modules named `*_job` import torch."""
