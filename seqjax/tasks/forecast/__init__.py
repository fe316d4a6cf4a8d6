"""Forecasting one or many time series."""
