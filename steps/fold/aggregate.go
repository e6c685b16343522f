package fold

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

type function int

const (
	unknown function = iota
	exactSum
	longSum
	doubleSum
	longMax
	longMin
	stringMax
	stringMin
	uniqueCount
	histogram
)

var functionNames = [...]string{
	longSum: "LongValueSum", doubleSum: "DoubleValueSum",
	longMax: "LongValueMax", longMin: "LongValueMin",
	stringMax: "StringValueMax", stringMin: "StringValueMin",
	uniqueCount: "UniqValueCount", histogram: "ValueHistogram",
}

// functionOf parts a key of Aggregate into its function, in any letter case, and its name.
func functionOf(key []byte) (function, []byte) {
	if colon := bytes.IndexByte(key, ':'); colon > 0 {
		for f := longSum; f <= histogram; f++ {
			name := functionNames[f]
			if len(name) == colon && (name == string(key[:colon]) || bytes.EqualFold([]byte(name), key[:colon])) {
				return f, key[colon+1:]
			}
		}
	}
	return unknown, nil
}

// addToHistogram takes an item, which a tab and its number of occurrences may follow.
func (g *Group) addToHistogram(item []byte, count int64) error {
	if tab := bytes.LastIndexByte(item, '\t'); tab >= 0 {
		occurrences, err := strconv.ParseInt(string(item[tab+1:]), 10, 64)
		if err != nil {
			return g.badNumber(item[tab+1:])
		}
		item, count = item[:tab], count*occurrences
	}
	if g.counts == nil {
		g.counts = map[string]int64{}
	}
	g.counts[string(item)] += count
	return nil
}

// appendHistogram writes the number of distinct items, then the minimum, median,
// maximum, mean and standard deviation of their occurrences.
func (g *Group) appendHistogram(dst []byte) []byte {
	counts := slices.Sorted(maps.Values(g.counts))
	var total int64
	for _, count := range counts {
		total += count
	}
	n := len(counts)
	mean, squares := float64(total)/float64(n), 0.0
	for _, count := range counts {
		distance := float64(count) - mean
		// The conversion forbids a fused multiply-add, which would round differently on Arm.
		squares += float64(distance * distance)
	}
	dst = fmt.Appendf(dst, "%d\t%d\t%d\t%d\t", n, counts[0], counts[n/2], counts[n-1])
	dst = append(appendJavaDouble(dst, mean), '\t')
	return appendJavaDouble(dst, math.Sqrt(squares/float64(n)))
}

// appendJavaDouble writes a number as Java's Double.toString does.
func appendJavaDouble(dst []byte, x float64) []byte {
	if math.IsInf(x, 0) {
		if x < 0 {
			dst = append(dst, '-')
		}
		return append(dst, "Infinity"...)
	}
	format := byte('E')
	if size := math.Abs(x); size == 0 || size >= 1e-3 && size < 1e7 {
		format = 'f'
	}
	mantissa, exponent, scientific := strings.Cut(strconv.FormatFloat(x, format, -1, 64), "E")
	if dst = append(dst, mantissa...); !strings.Contains(mantissa, ".") {
		dst = append(dst, ".0"...)
	}
	if scientific {
		power, _ := strconv.ParseInt(exponent, 10, 64) // FormatFloat wrote it.
		dst = strconv.AppendInt(append(dst, 'E'), power, 10)
	}
	return dst
}
