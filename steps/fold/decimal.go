package fold

import (
	"bytes"
	"math"
	"math/big"
	"math/bits"
	"slices"
	"strconv"
)

const (
	// smallDigits is how many digits always fit in an int64.
	smallDigits = 18
	// maxDigits bounds a number's digits and its exponent. Every float64 fits.
	maxDigits = 2000
)

// decimal is the exact number (small + large) / 10^scale. The zero value is 0.
type decimal struct {
	small int64
	large *big.Int
	scale int
}

// parseSmall reads the usual case: a sign, and up to smallDigits digits around a point.
func parseSmall(text []byte) (coefficient int64, scale int, ok bool) {
	negative := len(text) > 0 && text[0] == '-'
	if negative {
		text = text[1:]
	}
	digits := len(text)
	for i, b := range text {
		switch {
		case b-'0' <= 9:
			coefficient = 10*coefficient + int64(b-'0')
		case b == '.' && digits == len(text):
			digits--
			scale = digits - i
		default:
			return 0, 0, false
		}
	}
	if negative {
		coefficient = -coefficient
	}
	return coefficient, scale, digits > 0 && digits <= smallDigits
}

// parseDecimal reads a number such as -12, +1.50 or 2.5e-7, with any blanks around it.
func parseDecimal(text []byte) (decimal, bool) {
	if coefficient, scale, ok := parseSmall(text); ok {
		return decimal{small: coefficient, scale: scale}, true
	}
	mantissa, exponent := bytes.TrimSpace(text), 0
	if at := bytes.IndexAny(mantissa, "eE"); at >= 0 {
		var err error
		if exponent, err = strconv.Atoi(string(mantissa[at+1:])); err != nil || exponent > maxDigits || exponent < -maxDigits {
			return decimal{}, false
		}
		mantissa = mantissa[:at]
	}
	whole, fraction, _ := bytes.Cut(mantissa, []byte("."))
	// A total may be longer than any of its terms, and is read again after combining.
	limit := maxDigits
	if exponent == 0 {
		limit = 5 * maxDigits
	}
	if len(mantissa) > limit || bytes.ContainsAny(fraction, "+-") {
		return decimal{}, false
	}
	large, ok := new(big.Int).SetString(string(whole)+string(fraction), 10)
	if !ok {
		return decimal{}, false
	}
	d := decimal{large: large, scale: len(fraction) - exponent}
	d.rescale(max(0, d.scale))
	return d, true
}

// add adds other so many times.
func (d *decimal) add(other decimal, times int64) {
	if d.scale != other.scale {
		d.rescale(other.scale)
		other.rescale(d.scale)
	}
	if product, fits := multiply(other.small, times); fits && other.large == nil {
		if sum := d.small + product; (sum < d.small) == (product < 0) {
			d.small = sum
			return
		}
	}
	term := other.coefficient()
	d.small, d.large = 0, term.Add(term.Mul(term, big.NewInt(times)), d.coefficient())
}

// rescale raises the scale and keeps the value.
func (d *decimal) rescale(scale int) {
	for d.scale < scale && d.large == nil {
		product, fits := multiply(d.small, 10)
		if !fits {
			break
		}
		d.small = product
		d.scale++
	}
	if d.scale < scale {
		factor := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale-d.scale)), nil)
		*d = decimal{large: factor.Mul(factor, d.coefficient()), scale: scale}
	}
}

// multiply takes a positive factor.
func multiply(n, factor int64) (product int64, fits bool) {
	high, low := bits.Mul64(uint64(max(n, -n)), uint64(factor))
	return n * factor, high == 0 && low <= math.MaxInt64
}

func (d *decimal) coefficient() *big.Int {
	sum := big.NewInt(d.small)
	if d.large != nil {
		sum.Add(sum, d.large)
	}
	return sum
}

// append writes the number with scale digits after the point, and no exponent.
func (d *decimal) append(dst []byte) []byte {
	start := len(dst)
	if d.large == nil {
		dst = strconv.AppendInt(dst, d.small, 10)
	} else {
		dst = d.coefficient().Append(dst, 10)
	}
	if d.scale == 0 {
		return dst
	}
	if dst[start] == '-' {
		start++
	}
	if missing := d.scale + 1 - (len(dst) - start); missing > 0 {
		dst = slices.Insert(dst, start, bytes.Repeat([]byte("0"), missing)...)
	}
	return slices.Insert(dst, len(dst)-d.scale, '.')
}

// AppendAmount writes amount / 10^scale as a value that a fold reads.
func AppendAmount(dst []byte, amount int64, scale int) []byte {
	d := decimal{small: amount, scale: scale}
	return d.append(dst)
}
