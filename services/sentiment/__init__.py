"""Sentiment analysis with TextBlob: the smallest demo server, tuned for load."""
