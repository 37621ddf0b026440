"""The pages. Streamlit reads most text as Markdown, so foreign text goes through `safe`."""
