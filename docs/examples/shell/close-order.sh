#!/bin/sh
# Closes one order, for: dq work orders -- ./close-order.sh
set -eu

payload=$(cat)
case $payload in
'{"order":'*) printf 'closed %s at attempt %s\n' "$payload" "$DQ_ATTEMPT" ;;
*)
    echo "not an order" >&2
    exit 65 # The job goes dead.
    ;;
esac
