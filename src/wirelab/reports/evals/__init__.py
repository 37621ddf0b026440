"""The record of an eval, and its reports."""
