#!/bin/sh
# produce.sh <order> <delay>: closes the order after the delay, such as 30m.
set -eu

# redis-cli takes redis://:password@host for a user with an empty name.
url=$(printf '%s' "${REDIS_URL:-redis://127.0.0.1}" | sed 's|^\([a-z]*\)://:|\1://default:|')
redis-cli -e --no-auth-warning -u "$url" DQ.PUSH orders "{\"order\":$1}" ID "order:$1" DELAY "$2"
