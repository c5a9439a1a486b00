# Sourced by the scripts beside it.

# Run a command as root, with this PATH, and leave none of root's bytecode in the checkout.
as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    else
        sudo --preserve-env env PATH="$PATH" HOME=/root PYTHONDONTWRITEBYTECODE=1 "$@"
    fi
}

heading() {
    printf '\n== %s\n' "$*"
}
