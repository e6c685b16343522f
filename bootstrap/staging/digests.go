package staging

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
)

// largeSource is the size from which a source is worth not reading again.
const largeSource = 1 << 20

// digests is a folder in which a host remembers, from run to run, the digests of large
// sources. Each source has one of 4,096 places, so the folder needs no sweeping. With no
// name it remembers nothing.
type digests string

// A record is of one length, and is written in one call, so that a torn one shows.
const digestRecord = "%64s %64s %020d\n"

func (d digests) place(source memoKey, version string) (path, subject string) {
	name := fmt.Sprintf("%q %t", source.source, source.archive)
	place, whole := sha256.Sum256([]byte(name)), sha256.Sum256([]byte(name+version))
	return filepath.Join(string(d), hex.EncodeToString(place[:])[:3]), hex.EncodeToString(whole[:])
}

func (d digests) find(source memoKey, version string) (found digest, ok bool) {
	if d == "" {
		return digest{}, false
	}
	path, subject := d.place(source, version)
	record, _ := os.ReadFile(path)
	_, _ = fmt.Sscanf(string(record), digestRecord, new(string), &found.sha256, &found.size)
	return found, string(record) == fmt.Sprintf(digestRecord, subject, found.sha256, found.size)
}

// note does what it can: a digest that is not remembered is only worked out again.
func (d digests) note(source memoKey, version string, sum digest) {
	if known, ok := d.find(source, version); d == "" || ok && known == sum || os.MkdirAll(string(d), 0o700) != nil {
		return
	}
	path, subject := d.place(source, version)
	_ = os.WriteFile(path, fmt.Appendf(nil, digestRecord, subject, sum.sha256, sum.size), 0o600)
}
