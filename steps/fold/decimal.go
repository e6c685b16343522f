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
	// MaxScale is the most decimals that an amount has.
	MaxScale = 200
	// maxDigits bounds a number's digits and its exponent. Every float64 fits.
	maxDigits = 2000
)

var powersOfTen = [smallDigits + 1]int64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18}

// decimal is the exact number (small + large) / 10^scale. The zero value is 0.
// It works in place, so that long fractions cost no allocation, and must not be copied.
type decimal struct {
	small        int64
	large, spare big.Int
	scale        int
}

func (d *decimal) set(small int64, scale int) {
	d.small, d.scale = small, scale
	d.large.SetInt64(0)
}

// parseSmall reads the usual case, which includes most floats as programs print them:
// up to smallDigits digits after any leading zeros, and no positive power of ten.
func parseSmall(text []byte) (coefficient int64, scale int, ok bool) {
	negative := len(text) > 0 && text[0] == '-'
	if negative {
		text = text[1:]
	}
	point, end := -1, 0
	for ; end < len(text); end++ {
		if b := text[end]; b-'0' <= 9 && coefficient < powersOfTen[smallDigits-1] {
			coefficient = 10*coefficient + int64(b-'0')
		} else if b == '.' && point < 0 {
			point = end
		} else {
			break
		}
	}
	digits := end
	if point >= 0 {
		digits, scale = end-1, end-1-point
	}
	if end < len(text) {
		exponent, ok := parseExponent(text[end:])
		if scale -= exponent; !ok {
			return 0, 0, false
		}
	}
	if negative {
		coefficient = -coefficient
	}
	return coefficient, scale, digits > 0 && digits <= MaxScale && scale >= 0 && scale <= MaxScale
}

// parseExponent reads a text such as e-07.
func parseExponent(text []byte) (exponent int, ok bool) {
	if text[0] != 'e' && text[0] != 'E' {
		return 0, false
	}
	exponent, err := strconv.Atoi(string(text[1:]))
	return exponent, err == nil && exponent <= maxDigits && exponent >= -maxDigits
}

// parse reads a number such as -12, +1.50 or 2.5e-7, with any blanks around it.
func (d *decimal) parse(text []byte) bool {
	coefficient, scale, ok := parseSmall(text)
	if ok {
		d.set(coefficient, scale)
		return true
	}
	mantissa, exponent := bytes.TrimSpace(text), 0
	if at := bytes.IndexAny(mantissa, "eE"); at >= 0 {
		if exponent, ok = parseExponent(mantissa[at:]); !ok {
			return false
		}
		mantissa = mantissa[:at]
	}
	// A total may be longer than any of its terms, and is read again after combining.
	if len(mantissa) > 5*maxDigits || len(mantissa) > maxDigits && exponent != 0 {
		return false
	}
	mantissa, negative := bytes.CutPrefix(mantissa, []byte("-"))
	if !negative {
		mantissa = bytes.TrimPrefix(mantissa, []byte("+"))
	}
	whole, fraction, _ := bytes.Cut(mantissa, []byte("."))
	if d.set(0, len(fraction)-exponent); len(whole)+len(fraction) == 0 || !d.shiftIn(whole) || !d.shiftIn(fraction) {
		return false
	}
	if negative {
		d.large.Neg(&d.large)
	}
	d.rescale(0)
	return true
}

// shiftIn puts digits after those of large.
func (d *decimal) shiftIn(digits []byte) bool {
	for chunk := range slices.Chunk(digits, smallDigits) {
		n, err := strconv.ParseUint(string(chunk), 10, 64)
		if err != nil {
			return false
		}
		d.large.Mul(&d.large, d.spare.SetInt64(powersOfTen[len(chunk)]))
		d.large.Add(&d.large, d.spare.SetUint64(n))
	}
	return true
}

// add adds a term so many times, and spoils it.
func (d *decimal) add(term *decimal, times int64) {
	if d.scale != term.scale {
		d.rescale(term.scale)
		term.rescale(d.scale)
	}
	term.times(times)
	if sum := d.small + term.small; (sum < d.small) == (term.small < 0) {
		d.small = sum
	} else {
		term.widen()
	}
	if term.large.Sign() != 0 {
		d.large.Add(&d.large, &term.large)
	}
}

// rescale raises the scale, if it is lower, and keeps the value.
func (d *decimal) rescale(scale int) {
	for d.scale < scale {
		step := min(scale-d.scale, smallDigits)
		d.times(powersOfTen[step])
		d.scale += step
	}
}

// times takes a positive factor.
func (d *decimal) times(factor int64) {
	high, low := bits.Mul64(uint64(max(d.small, -d.small)), uint64(factor))
	if high != 0 || low > math.MaxInt64 {
		d.widen()
	}
	if d.small *= factor; d.large.Sign() != 0 && factor != 1 {
		d.large.Mul(&d.large, d.spare.SetInt64(factor))
	}
}

// widen moves small into large.
func (d *decimal) widen() {
	d.large.Add(&d.large, d.spare.SetInt64(d.small))
	d.small = 0
}

// append writes the number with scale digits after the point, and no exponent.
func (d *decimal) append(dst []byte) []byte {
	start := len(dst)
	if d.large.Sign() == 0 {
		dst = strconv.AppendInt(dst, d.small, 10)
	} else {
		d.widen()
		dst = d.large.Append(dst, 10)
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
