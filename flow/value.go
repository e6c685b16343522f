package flow

// Value is an item of Each: text, a list or a map.
type Value struct{}
