package main

import (
	"bufio"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
)

// A digest stands for a set of lines, whatever their order and files.
type digest struct{ lines, bytes, sum uint64 }

// An answer is a digest and who gave it.
type answer struct {
	digest
	from string
}

// A referee holds results against the first for the same input, or against the input itself.
type referee struct {
	workload
	expected map[string]answer
}

func (r referee) judge(s stage, c contender) error {
	got, err := digestFolder(s.out)
	if err != nil {
		return err
	} else if got.lines == 0 {
		return errors.New("the result is empty")
	}
	want, known := r.expected[s.in]
	if !known {
		if want = (answer{got, c.name}); r.permutes {
			want.from = "the input"
			if want.digest, err = digestFolder(s.in); err != nil {
				return err
			}
		}
		r.expected[s.in] = want
	}
	if got != want.digest {
		return fmt.Errorf("the result %+v disagrees with %s %+v", got, want.from, want.digest)
	} else if r.order == "" || c.ownOrder {
		return nil
	} else if _, err := s.run(`printf '%s\0' out/part* | xargs -0 -n1 -P$CORES sort -c -s -t $'\t' ` + r.order); err != nil {
		return fmt.Errorf("a part is out of order: %w", err)
	}
	return nil
}

func digestFolder(folder string) (d digest, err error) {
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		if !strings.ContainsAny(entry.Name()[:1], "._") {
			err = errors.Join(err, d.add(filepath.Join(folder, entry.Name())))
		}
	}
	return d, err
}

func (d *digest) add(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	lines.Buffer(make([]byte, 1<<20), 64<<20)
	for lines.Scan() {
		// Squaring keeps changes to two lines from cancelling out, as they may in a linear checksum.
		hash := uint64(crc32.ChecksumIEEE(lines.Bytes()))
		d.lines, d.bytes, d.sum = d.lines+1, d.bytes+uint64(len(lines.Bytes())), d.sum+hash*hash
	}
	return lines.Err()
}
