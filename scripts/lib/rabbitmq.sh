# A private RabbitMQ in $DIR: AMQP on $PORT, and Erlang's port mapper and distribution on the next two.

rabbitmq_url() { echo "amqp://guest:guest@127.0.0.1:$PORT/%2f"; }

rabbitmq_running() { running rabbitmq "-amqp_port $PORT"; }

# Points every path and port at this broker, so that nothing of a system broker is read or touched.
_rabbitmq_environment() {
    local loopback='-kernel inet_dist_use_interface {127,0,0,1}'
    # In a conda prefix, Erlang is three folders above RabbitMQ's commands.
    [ ! -x "${1%/*}/../../../bin/erl" ] || PATH=$(cd "${1%/*}/../../../bin" && pwd):$PATH
    export HOME=$DIR/data
    export ERL_EPMD_ADDRESS=127.0.0.1 ERL_EPMD_PORT=$((PORT + 1)) ERL_CRASH_DUMP_SECONDS=0
    export RABBITMQ_NODENAME=hookrail@localhost RABBITMQ_DIST_PORT=$((PORT + 2))
    export RABBITMQ_CONF_ENV_FILE=$HOME/rabbitmq-env.conf RABBITMQ_CONFIG_FILE=$HOME/rabbitmq.conf
    export RABBITMQ_CONFIG_FILES=$HOME/conf.d RABBITMQ_ADVANCED_CONFIG_FILE=$HOME/advanced.config
    export RABBITMQ_ENABLED_PLUGINS_FILE=$HOME/enabled_plugins
    export RABBITMQ_MNESIA_BASE=$HOME/store RABBITMQ_LOG_BASE=$HOME/log RABBITMQ_LOGS=-
    # Schedulers that spin, or are pinned to a core, starve their neighbours on a small machine.
    export RABBITMQ_SCHEDULER_BUSY_WAIT_THRESHOLD=none RABBITMQ_SCHEDULER_BIND_TYPE=u
    export RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=$loopback
    export RABBITMQ_CTL_ERL_ARGS="$loopback +fnu +sbwt none +sbwtdcpu none +sbwtdio none"
    if [ -n "${CLUSTER_EPMD:-}" ]; then
        export ERL_EPMD_PORT=$CLUSTER_EPMD RABBITMQ_NODENAME=${DIR##*/}@localhost
        mkdir -p "$HOME"
        [ -e "$HOME/.erlang.cookie" ] || (umask 077 && echo "cluster$CLUSTER_EPMD" >"$HOME/.erlang.cookie")
    fi
}

_rabbitmq_configure() {
    mkdir -p "$HOME"
    echo "listeners.tcp.default = 127.0.0.1:$PORT" >"$RABBITMQ_CONFIG_FILE"
    [ ! -f "$DIR/extra.conf" ] || cat "$DIR/extra.conf" >>"$RABBITMQ_CONFIG_FILE"
    if [ "${NO_PLUGINS:-}" = 1 ]; then
        echo '[].'
    else
        echo '[rabbitmq_consistent_hash_exchange].'
    fi >"$RABBITMQ_ENABLED_PLUGINS_FILE"
}

_rabbitmq_ready() { grep -q 'Server startup complete' "$LOG"; }

rabbitmq_start() {
    local server group
    server=$(tool rabbitmq-server)
    _rabbitmq_environment "$server"
    _rabbitmq_configure
    cd "$HOME" || exit
    # Left to itself the broker starts a port mapper that detaches and outlives it.
    if not listening "$ERL_EPMD_PORT"; then
        group=$(launch epmd epmd -port "$ERL_EPMD_PORT")
        await epmd "$group" "$LOG" listening "$ERL_EPMD_PORT"
    fi
    # Erlang ignores -amqp_port. It tells this broker's processes from another's.
    group=$(launch rabbitmq "$server" -amqp_port "$PORT")
    await RabbitMQ "$group" "$LOG" _rabbitmq_ready
}

_rabbitmq_end() {
    end rabbitmq "-amqp_port $PORT" "$1"
    # A cluster's other nodes go on using the port mapper.
    [ -n "${CLUSTER_EPMD:-}" ] || end epmd "epmd -port" KILL
}

rabbitmq_stop() { _rabbitmq_end TERM; }

rabbitmq_crash() { _rabbitmq_end KILL; }

rabbitmq_wipe() { rm -rf "$DIR/data"; }

rabbitmq_ctl() {
    local server
    rabbitmq_running || die "no broker is running in $DIR"
    server=$(tool rabbitmq-server)
    _rabbitmq_environment "$server"
    exec "${server%/*}/rabbitmqctl" "$@"
}
