FROM python:3.11-slim

# A read-only container cannot cache bytecode, and a stdio container starts once per connection.
# So everything is compiled here: the standard library (the base image ships it bare), the dependencies, the servers.
RUN python -m compileall -q -j 0 -x '/tests?/' "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
    && install -d -o 10001 -g 10001 /data

WORKDIR /app
COPY requirements.txt .
RUN python -m pip install --no-cache-dir --disable-pip-version-check --root-user-action=ignore -r requirements.txt

COPY . services
RUN python -m compileall -q services && chmod -R a+rX services

USER 10001:10001
ENV PYTHONUNBUFFERED=1
EXPOSE 8000
CMD ["python", "-m", "services.sentiment"]
