// Package codec reads and writes compressed files, which it knows by their suffix.
package codec

import (
	"fmt"
	"path"
	"strings"
)

// Codec is a compression format, named as in a flow file.
type Codec string

// The codecs. Snappy and LZ4 are known only so that they can be refused.
const (
	None    Codec = ""
	Gzip    Codec = "gzip"
	Bzip2   Codec = "bzip2"
	Deflate Codec = "deflate"
	Zstd    Codec = "zstd"
	snappy  Codec = "snappy"
	lz4     Codec = "lz4"
)

// Of returns the codec that a file's suffix names, in any letter case.
func Of(name string) Codec {
	if suffix := path.Ext(name); suffix != "" {
		for _, c := range [...]Codec{Gzip, Bzip2, Deflate, Zstd, snappy, lz4} {
			if strings.EqualFold(suffix, c.Suffix()) {
				return c
			}
		}
	}
	return None
}

// Suffix returns the end of the names of the codec's files.
func (c Codec) Suffix() string {
	switch c {
	case None:
		return ""
	case Gzip:
		return ".gz"
	case Bzip2:
		return ".bz2"
	case Zstd:
		return ".zst"
	}
	return "." + string(c)
}

// Check refuses a codec that cannot be read and written.
func (c Codec) Check() error {
	switch c {
	case None, Gzip, Bzip2, Deflate, Zstd:
		return nil
	}
	return fmt.Errorf("%s compression is not supported: use gzip, bzip2, deflate or zstd", c)
}
