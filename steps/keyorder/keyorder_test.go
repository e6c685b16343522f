package keyorder

import (
	"bytes"
	"cmp"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/jobflow/jobflow/steps/keyspec"
)

func fields(options, separator string) Fields {
	spec, err := keyspec.Parse(options)
	if err != nil {
		panic(err)
	}
	return Fields{spec, separator}
}

func TestStretch(t *testing.T) {
	for options, want := range map[string]string{
		"-k1,1": "abc", "-k2": "de::::f", "-k1,2": "abc::de", "-k3,3": "", "-k4,9": "f", "-k5": "",
		"-k1.2,1.3": "bc", "-k1.3,2.1": "c::d", "-k2.2,2.4": "e::", "-k4.2": "", "-k1.5,1": "",
	} {
		f := fields(options, "::")
		if got := f.stretch([]byte("abc::de::::f"), f.Spec[0]); string(got) != want {
			t.Errorf("%s selects %q, want %q", options, got, want)
		}
	}
}

var leadingNumber = regexp.MustCompile(`^ *([-+]?[0-9]*(\.[0-9]+)?)`)

func naiveCompare(spec keyspec.Spec, a, b string) int {
	for _, k := range spec {
		x, y := strings.Split(a+"\t", "\t")[k.StartField-1], strings.Split(b+"\t", "\t")[k.StartField-1]
		order := strings.Compare(x, y)
		if k.Numeric {
			number := func(text string) *big.Rat {
				n, _ := new(big.Rat).SetString(leadingNumber.FindStringSubmatch(text)[1])
				return cmp.Or(n, new(big.Rat))
			}
			order = number(x).Cmp(number(y))
		}
		if k.Reverse {
			order = -order
		}
		if order != 0 {
			return order
		}
	}
	return strings.Compare(a, b)
}

func TestSortKeysOrderAsTheOptionsSay(t *testing.T) {
	piece := rapid.SampledFrom([]string{"0", "1", "9", "-", "+", ".", " ", "\x00", "\x01", "\x02", "\x03", "\xff", "\t", strings.Repeat("7", 63)})
	key := rapid.Map(rapid.SliceOfN(piece, 0, 6), func(pieces []string) string { return strings.Join(pieces, "") })
	rapid.Check(t, func(t *rapid.T) {
		letters := rapid.SampledFrom([]string{"", "n", "r", "nr"})
		order := Order(fields("-k1,1"+letters.Draw(t, "first")+" -k2,2"+letters.Draw(t, "second"), "\t"))
		want := rapid.SliceOfN(key, 40, 40).Draw(t, "keys")
		var sortKeys [][]byte
		for _, key := range want {
			sortKeys = append(sortKeys, order.SortKey(new([]byte), []byte(key)))
		}
		slices.SortFunc(sortKeys, bytes.Compare)
		slices.SortFunc(want, func(a, b string) int { return naiveCompare(order.Spec, a, b) })
		for i, sortKey := range sortKeys {
			if got := order.Key(sortKey); string(got) != want[i] {
				t.Fatalf("place %d holds %q, want %q", i, got, want[i])
			}
		}
	})
}

func TestPartitioners(t *testing.T) {
	// With this many partitions, the partition is the hash itself.
	const all = 1<<31 - 1
	for _, c := range []struct {
		partition Partitioner
		key       string
		want      int
	}{
		{ByHash(all), "", 1},
		{ByHash(all), "\xff", 30},
		{ByHash(all), "hello", 99162322 + 31*31*31*31*31},
		{ByFields(fields("-k2,2 -k3,3 -k4,4", "\t"), all), "x\the\tllo", 99162322},
		{ByFields(fields("", "\t"), all), "😀", 31*0xd83d + 0xde00},
		{ByFields(fields("", "\t"), all), "\xed\xa0\x80", 0xfffd},
		{ByFields(fields("", "\t"), all), "\xf0\x9f\x98a", 31*0xfffd + 'a'},
		{ByFields(fields("", "\t"), all), "\xc0\x8a", 32 * 0xfffd},
		{ByRange([][]byte{[]byte("b"), []byte("d")}), "a", 0},
		{ByRange([][]byte{[]byte("b"), []byte("d")}), "b", 1},
		{ByRange([][]byte{[]byte("b"), []byte("d")}), "e", 2},
	} {
		if got := c.partition([]byte(c.key), []byte(c.key)); got != c.want {
			t.Errorf("%q goes to %d, want %d", c.key, got, c.want)
		}
	}
}
