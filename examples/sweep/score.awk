# Forecasts each value by exponential smoothing, and prints the mean squared error.
NR == 1 { level = $1; next }
{ squares += ($1 - level) ^ 2; level += alpha * ($1 - level) }
END { printf "%.4f\t%s\n", squares / (NR - 1), alpha }
