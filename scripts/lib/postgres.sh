# A private PostgreSQL in $DIR, on $PORT.

postgres_url() { echo "postgres://postgres@127.0.0.1:$PORT/postgres"; }

postgres_running() { running postgres "-p $PORT"; }

# Under root the server runs as `nobody`. Where that user cannot reach $DIR, as in a checkout under
# /root, the data goes to /var/tmp and $DIR holds a link to it.
_postgres_make_data_folder() {
    local elsewhere
    postgres_wipe
    if unprivileged test -x "$DIR"; then
        mkdir -m 700 "$DIR/data"
    else
        elsewhere=$(mktemp -d /var/tmp/hookrail-postgres.XXXXXX)
        ln -s "$elsewhere" "$DIR/data"
    fi
    not is_root || chown nobody "$DIR/data/"
}

_postgres_configure() {
    local data=$1 file
    cat >"$data/postgresql.conf" <<CONF
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
max_connections = 400
shared_buffers = 512MB
min_wal_size = 2GB
max_wal_size = 4GB
timezone = 'UTC'
CONF
    [ ! -f "$DIR/extra.conf" ] || cat "$DIR/extra.conf" >>"$data/postgresql.conf"
    # The server takes a private key only if it owns the file and nobody else can read it.
    for file in "$DIR"/*.{crt,key,pem}; do
        [ -f "$file" ] || continue
        install -m 600 "$file" "$data"
        not is_root || chown nobody "$data/${file##*/}"
    done
}

postgres_start() {
    local server bin data group
    server=$(tool postgres)
    bin=${server%/*}
    export LC_ALL=C
    if [ ! -f "$DIR/data/initialised" ]; then
        _postgres_make_data_folder
        data=$(cd "$DIR/data" && pwd -P)
        if [ -n "${STANDBY_OF:-}" ]; then
            unprivileged "$bin/pg_basebackup" --pgdata "$data" --dbname "$STANDBY_OF?application_name=standby" \
                --write-recovery-conf --checkpoint fast --no-sync >"$LOG" 2>&1 || die "pg_basebackup failed: $(cat "$LOG")"
        else
            unprivileged "$bin/initdb" --pgdata "$data" --username postgres --auth trust \
                --encoding UTF8 --locale C --no-sync >"$LOG" 2>&1 || die "initdb failed: $(cat "$LOG")"
        fi
        touch "$DIR/data/initialised"
    fi
    data=$(cd "$DIR/data" && pwd -P)
    _postgres_configure "$data"
    group=$(launch postgres exec_unprivileged "$server" -D "$data" -p "$PORT")
    await PostgreSQL "$group" "$LOG" "$bin/pg_isready" --quiet --dbname "$(postgres_url)"
}

postgres_stop() { end postgres "-p $PORT" INT; }

# On SIGQUIT every backend exits on the spot, with no checkpoint: the next start is a crash recovery.
postgres_crash() { end postgres "-p $PORT" QUIT; }

postgres_wipe() {
    [ ! -L "$DIR/data" ] || rm -rf "$(readlink "$DIR/data")"
    rm -rf "$DIR/data"
}
