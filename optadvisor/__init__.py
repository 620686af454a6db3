"""Which optimizer, with which settings, should I train this PyTorch model with?"""
