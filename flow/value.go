package flow

import "github.com/jobflow/jobflow/flow/expr"

// Value is an item of Each: text, a number, a boolean, a list or a map. Make one
// with expr.Text, expr.Int, expr.List or expr.Map.
type Value = expr.Value
