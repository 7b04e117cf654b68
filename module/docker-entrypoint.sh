#!/bin/sh
# Turns the append-only file on, and hands over to the official image's entry point, which loads
# DQ. It cannot be left to CMD, which any argument to `docker run` replaces.
set -eu

hand_over() { exec docker-entrypoint.sh "$@"; }

case ${1:-redis-server} in
redis-server) [ $# -eq 0 ] || shift ;;
-*) ;;
*) hand_over "$@" ;;
esac

# Whoever gives a config file, or says where and how to persist, decides alone.
case ${1:--} in -*) ;; *) hand_over redis-server "$@" ;; esac
for argument; do
    # Redis also takes an option and its value as one argument, in any letter case.
    case $(printf '%s' "${argument%% *}" | tr '[:upper:]' '[:lower:]') in
    --appendonly | --appenddirname | --appendfilename | --dir | --dbfilename | --sentinel)
        hand_over redis-server "$@"
        ;;
    esac
done

# With the append-only file on, Redis would ignore a snapshot and start empty. The copy goes into
# appendonlydir, as any other file keeps the official entry point from fixing root's ownership.
if [ -f dump.rdb ] && [ ! -e appendonlydir ] && [ ! -e appendonly.aof ]; then
    mkdir -p appendonlydir.part
    cp dump.rdb appendonlydir.part/appendonly.aof.1.base.rdb
    echo "file appendonly.aof.1.base.rdb seq 1 type b" >appendonlydir.part/appendonly.aof.manifest
    chmod -R go= appendonlydir.part
    # If root runs this on another user's volume, the official entry point may not fix the owner.
    [ "$(id -u)" != 0 ] || chown -R "$(stat -c %u:%g dump.rdb)" appendonlydir.part
    mv appendonlydir.part appendonlydir
fi
hand_over redis-server "$@" --appendonly yes
