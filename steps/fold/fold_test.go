package fold

import (
	"math/big"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func foldValues(f Fold, key string, values ...string) (*Group, error) {
	g := &Group{Fold: f}
	err := g.Begin([]byte(key))
	for _, value := range values {
		if err == nil {
			err = g.Add([]byte(value), 1)
		}
	}
	return g, err
}

func TestResults(t *testing.T) {
	for _, c := range []struct {
		fold              Fold
		key, values, want string
	}{
		{Sum, "k", "0.1|0.2", "k=0.3"},
		{Sum, "k", "1.50| +1 |-.5|3.", "k=5.00"},
		{Sum, "k", "-0.05|0.01", "k=-0.04"},
		{Sum, "k", "1e3|2.5E-3", "k=1000.0025"},
		{Sum, "k", "0.0029041014021541443|1.620106150145657e-06|-0e-3", "k=0.002905721508304289957"},
		{Sum, "k", "1.5e1|-000000000000000000000015", "k=0"},
		{Sum, "k", "9223372036854775807|1", "k=9223372036854775808"},
		{Aggregate, "LongValueSum:a:b", "5000000000|-1", "a:b=4999999999"},
		{Aggregate, "longvaluemax:n", "-10|-9", "n=-9"},
		{Aggregate, "LongValueMin:n", "10|9", "n=9"},
		{Aggregate, "StringValueMax:s", "Zebra|pear", "s=pear"},
		{Aggregate, "StringValueMin:s", "pear|Zebra", "s=Zebra"},
		{Aggregate, "UniqValueCount:u", "||x|x|y", "u=3"},
		{Aggregate, "DoubleValueSum:d", "2", "d=2.0"},
		{Aggregate, "DoubleValueSum:d", "12345678", "d=1.2345678E7"},
		{Aggregate, "DoubleValueSum:d", "0.0005", "d=5.0E-4"},
		{Aggregate, "DoubleValueSum:d", "-1e308|-1e308", "d=-Infinity"},
		{Aggregate, "ValueHistogram:h", "w\t2|x|x|x|y|z\t4", "h=4\t1\t3\t4\t2.5\t1.118033988749895"},
	} {
		g, err := foldValues(c.fold, c.key, strings.Split(c.values, "|")...)
		if got := string(g.Name()) + "=" + string(g.AppendResult(nil)); got != c.want || err != nil {
			t.Errorf("%+v: %q, %v", c, got, err)
		}
	}
}

func TestAnExtremeIsAnAmountOnlyIfAGroupWouldTakeIt(t *testing.T) {
	for _, value := range []string{"5", "-5", "05", "5.", "5.0", ".5", "-", "", "1e3", "1.5e1", "5E0"} {
		for key, want := range map[string]Merge{"LongValueMax:n": Highest, "LongValueMin:n": Lowest} {
			if _, err := foldValues(Aggregate, key, value); err != nil {
				want = NoAmount
			}
			if _, _, merge := Aggregate.Amount([]byte(key), []byte(value)); merge != want {
				t.Errorf("%s of %q: merge %d, want %d", key, value, merge, want)
			}
		}
	}
}

func TestBadRecordsAreNamed(t *testing.T) {
	for _, value := range []string{"", "-", ".", "1.2.3", ".-5", "1,000", "1_000", "0x10", "NaN", "inf", "1e", "e5", "1e99999", "1e5.5", "1e-", "--1", "-+1", "+", "1.-5", "1 2", "12345678901234567890x", "1\t2"} {
		_, err := foldValues(Sum, "k", value)
		if want := "the value " + quote([]byte(value)) + ` of the key "k"`; err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", value, err)
		}
	}
	for key, want := range map[string]string{
		"LongValueSum:n": "whole number", "LongValueMax:n": "whole number", "ValueHistogram:n": "whole number",
		"n": `key "n" does not start with a function`, "Mean:n": "does not start with a function",
	} {
		value := "1.5"
		if key == "ValueHistogram:n" {
			value = "x\t1.5"
		}
		if _, _, merge := Aggregate.Amount([]byte(key), []byte(value)); merge != NoAmount {
			t.Errorf("%s takes %q as an amount", key, value)
		}
		if _, err := foldValues(Aggregate, key, value); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", key, err)
		}
	}
}

func TestFloatsAsProgramsPrintThemAreAmountsAndAddWithoutAllocating(t *testing.T) {
	g, _ := foldValues(Sum, "k")
	var values [][]byte
	for _, value := range []string{"0.0029041014021541443", "-1.620106150145657e-06", "123456.78901234567", "1.2345678901234567E-15"} {
		values = append(values, []byte(value))
		if _, _, merge := Sum.Amount(nil, []byte(value)); merge != Total {
			t.Errorf("%s is no amount", value)
		}
	}
	if allocations := testing.AllocsPerRun(1000, func() {
		for _, value := range values {
			_ = g.Add(value, 3)
		}
	}); allocations > 0 {
		t.Errorf("%v allocations for %d values", allocations, len(values))
	}
}

func TestSumIsExactHoweverItIsCombined(t *testing.T) {
	number := rapid.StringMatching(`[-+]?(0{1,25}|[0-9]{1,20})(\.0{0,25}[0-9]{1,20})?([eE][-+]?[0-9]{1,3})?`)
	rapid.Check(t, func(t *rapid.T) {
		direct, _ := foldValues(Sum, "k")
		combined, _ := foldValues(Sum, "k")
		want := new(big.Rat)
		for _, value := range rapid.SliceOfN(number, 1, 20).Draw(t, "values") {
			count := rapid.Int64Range(1, 1<<40).Draw(t, "count")
			term, _ := new(big.Rat).SetString(value)
			want.Add(want, term.Mul(term, big.NewRat(count, 1)))
			partial, err := foldValues(Sum, "k", value)
			text := partial.AppendCombined(nil)
			if amount, scale, merge := Sum.Amount(nil, []byte(value)); merge == Total {
				text = AppendAmount(nil, amount, scale)
			}
			if err != nil || direct.Add([]byte(value), count) != nil || combined.Add(text, count) != nil {
				t.Fatalf("%q or %q was refused", value, text)
			}
		}
		text := string(direct.AppendResult(nil))
		if got, _ := new(big.Rat).SetString(text); got.Cmp(want) != 0 || text != string(combined.AppendResult(nil)) {
			t.Fatalf("%s directly, %s combined, want %s", text, combined.AppendResult(nil), want.FloatString(120))
		}
	})
}
