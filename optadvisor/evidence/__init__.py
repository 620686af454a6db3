"""What loss curves show: AUC and behaviour. Pure functions, without torch."""
