"""The web app. Only `serving` and `views` know Streamlit."""
