#!/usr/bin/env bash
# serve.sh <library> <port> [command...]
# Starts a private server with the module: on loopback, in a temporary folder, on the first free
# port from <port> on. Runs the command with the server's URL as its last argument, or without one
# shows the log until Ctrl-C. Then stops the server.
set -euo pipefail

library=$1 first_port=$2
shift 2
folder=$(mktemp -d)
log=$folder/server.log
trap 'jobs -p | xargs kill 2>/dev/null || true; wait; rm -rf "$folder"' EXIT

# Only the log is asked, so that a Redis that already has the port is never spoken to.
start() {
    : >"$log"
    "${DQ_SERVER:-redis-server}" --bind 127.0.0.1 --port "$1" --dir "$folder" --save '' \
        --logfile "$log" --loadmodule "$library" &
    server=$!
    until grep -q 'Ready to accept' "$log"; do
        kill -0 "$server" 2>/dev/null || return 1
        sleep 0.05
    done
}

port=$first_port
until start "$port"; do
    if ! grep -q 'already in use' "$log" || ((++port > first_port + 100)); then
        cat "$log" >&2
        exit 1
    fi
done

if (($#)); then
    "$@" "redis://127.0.0.1:$port"
else
    echo "DQ is ready: redis-cli -p $port    (Ctrl-C stops it, and drops its data)"
    tail -n 0 -f "$log" &
    wait "$server"
fi
