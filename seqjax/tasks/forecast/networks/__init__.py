"""The forecasting networks and their horizon strategies."""
