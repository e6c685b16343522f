// Package shuffle sorts records within a memory budget, stores them as runs of
// sorted partitions, and merges runs. Records are in order of partition, then
// of the key's bytes, then of the value's.
//
// A run is a series of blocks, each of one partition. A block is a header (CRC-32C
// of the rest, length of the records, partition, format; little-endian) and whole
// records. A record is uvarints for the key's length (doubled, plus 1 if a count
// follows), the value's length and the count, then the key and the value.
package shuffle

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"slices"

	"github.com/jobflow/jobflow/flow/task"
)

const (
	headerSize = 12
	// blockSize is the size at which a block ends, after the record that reaches it.
	blockSize = 64 << 10
	// blockRoom holds any block that does not end in a long record.
	blockRoom = blockSize + blockSize/16
	// maxBlock bounds what a corrupt header can make a reader allocate.
	maxBlock = 512 << 20
	// recordOverhead is the most that a record's uvarints take.
	recordOverhead = 2*binary.MaxVarintLen32 + binary.MaxVarintLen64
)

var errCorrupt = errors.New("corrupt shuffle data")

// Record is a key and a value that occur Count times.
type Record struct {
	Partition  int
	Key, Value []byte
	Count      int64
}

func appendRecord(dst, key, value []byte, count int64) []byte {
	first := uint64(len(key)) << 1
	if count != 1 {
		first |= 1
	}
	dst = binary.AppendUvarint(binary.AppendUvarint(dst, first), uint64(len(value)))
	if count != 1 {
		dst = binary.AppendUvarint(dst, uint64(count))
	}
	return append(append(dst, key...), value...)
}

// measure returns where the key and the value of data's first record start, and where
// it ends. The end is negative if the record is malformed.
func measure(data []byte) (key, value, end int, count int64) {
	if len(data) >= 2 && (data[0]&0x81|data[1]&0x80) == 0 {
		value = 2 + int(data[0]>>1)
		if end = value + int(data[1]); end > len(data) {
			end = -1
		}
		return 2, value, end, 1
	}
	numbers := [3]uint64{2: 1}
	for i := range numbers {
		if i == 2 && numbers[0]&1 == 0 {
			break
		}
		number, n := binary.Uvarint(data[key:])
		if n <= 0 {
			return 0, 0, -1, 0
		}
		numbers[i], key = number, key+n
	}
	keyLength, room := numbers[0]>>1, uint64(len(data)-key)
	if keyLength > room || numbers[1] > room-keyLength || numbers[2] == 0 || numbers[2] > math.MaxInt64 {
		return 0, 0, -1, 0
	}
	value = key + int(keyLength)
	return key, value, value + int(numbers[1]), int64(numbers[2])
}

func checksum(block []byte) uint32 {
	return crc32.Checksum(block[4:], crc32.MakeTable(crc32.Castagnoli))
}

// seal fills in the header with which block starts.
func seal(block []byte, partition int) {
	binary.LittleEndian.PutUint32(block[4:], uint32(len(block)-headerSize))
	binary.LittleEndian.PutUint16(block[8:], uint16(partition))
	binary.LittleEndian.PutUint16(block[10:], task.Format)
	binary.LittleEndian.PutUint32(block, checksum(block))
}

// source yields sorted records in batches of one partition, each valid until the next.
type source interface {
	// next returns no records after the last batch.
	next() (partition int, records []byte, err error)
}

// blockReader is the source of a stored run, or of whole blocks of one.
type blockReader struct {
	from   io.Reader
	unread int64
	// block[served:] is the next block's header, so that one read fetches both.
	block  []byte
	served int
}

func (r *blockReader) next() (int, []byte, error) {
	if len(r.block) == 0 && r.unread > 0 {
		if err := r.read(headerSize); err != nil {
			return 0, nil, err
		}
	}
	if len(r.block) == r.served {
		return 0, nil, nil
	}
	r.block = append(r.block[:0], r.block[r.served:]...)
	length := int64(binary.LittleEndian.Uint32(r.block[4:]))
	wanted := length
	if length < r.unread {
		wanted += headerSize
	}
	if length == 0 || length > maxBlock {
		return 0, nil, errCorrupt
	}
	if err := r.read(wanted); err != nil {
		return 0, nil, err
	}
	r.served = headerSize + int(length)
	block := r.block[:r.served]
	if binary.LittleEndian.Uint32(block) != checksum(block) {
		return 0, nil, errCorrupt
	}
	if format := int(binary.LittleEndian.Uint16(block[10:])); format > task.Format {
		return 0, nil, fmt.Errorf("shuffle data was %w", &task.NewerFormatError{Format: format})
	}
	return int(binary.LittleEndian.Uint16(block[8:])), block[headerSize:], nil
}

func (r *blockReader) read(n int64) error {
	if n > r.unread {
		return errCorrupt
	}
	had := len(r.block)
	r.block = slices.Grow(r.block, int(n))[:had+int(n)]
	r.unread -= n
	_, err := io.ReadFull(r.from, r.block[had:])
	if err == io.EOF || err == io.ErrUnexpectedEOF {
		return errCorrupt
	}
	return err
}
