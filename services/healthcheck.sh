#!/bin/bash
# Asks the container's server for /health. Bash does it, as starting Python costs many times more.
# It keeps trying while the server starts, so the container is healthy as soon as the server listens.
until exec 3<>/dev/tcp/127.0.0.1/8000; do
    ((SECONDS < 8)) || exit 1
    sleep 0.25
done 2>/dev/null
printf 'GET /health HTTP/1.0\r\nHost: 127.0.0.1:8000\r\n\r\n' >&3
read -r -t 5 _ status _ <&3 && [[ $status == 200 ]]
