while read -r region amount; do
    if [[ $amount != +([0-9]) ]]; then
        echo "not an amount: $amount" >&2
        [ -e "$FOLDER/mended" ] || exit 3
    else
        printf '%s\t%s\n' "$region" "$amount"
    fi
done
