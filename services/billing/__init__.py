"""Invoices in a database, paid through an upstream API: the server of the worked example."""
