"""Recurrent cells: pure step functions, their weights, and the table that names them."""
