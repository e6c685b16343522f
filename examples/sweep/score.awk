# Forecasts each value by exponential smoothing, and prints the mean squared error.
!/[^ \t\r]/ { next }
!/^-?[0-9.]+\r?$/ { print FILENAME ":" NR ": not a number: " $0 > "/dev/stderr"; exit 1 }
!count++ { level = $1; next }
{ squares += ($1 - level) ^ 2; level += alpha * ($1 - level) }
END { if (count > 1) printf "%.4f\t%s\n", squares / (count - 1), alpha }
