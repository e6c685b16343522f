package staging

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"

	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
)

// memoryLimit is the most of one artifact that is held in memory while it is staged.
const memoryLimit = 4 << 20

// digest identifies an artifact's bytes.
type digest struct {
	sha256 string
	size   int64
}

func (d digest) describe(artifact *steps.Artifact, folders []string) {
	artifact.SHA256, artifact.Size, artifact.Copies = d.sha256, d.size, nil
	for _, folder := range folders {
		artifact.Copies = append(artifact.Copies, infra.Join(folder, d.sha256))
	}
}

func copyDigest(to io.Writer, from io.Reader) (digest, error) {
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(hash, to), from)
	return digest{hex.EncodeToString(hash.Sum(nil)), size}, err
}

// content is an artifact's bytes, at hand to be checked and uploaded.
type content struct {
	io.ReaderAt
	digest digest
	close  func()
}

// contentOf hashes a file, and keeps it open.
func contentOf(file *os.File) (*content, error) {
	c := &content{ReaderAt: file, close: func() { _ = file.Close() }}
	var err error
	if c.digest, err = copyDigest(io.Discard, io.NewSectionReader(file, 0, 1<<62)); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// spool keeps what write produces, about size bytes, in memory or in a nameless file.
func spool(size int64, write func(io.Writer) error) (*content, error) {
	if size <= memoryLimit {
		var held bytes.Buffer
		if err := write(&held); err != nil {
			return nil, err
		}
		sum, err := copyDigest(io.Discard, bytes.NewReader(held.Bytes()))
		return &content{bytes.NewReader(held.Bytes()), sum, func() {}}, err
	}
	file, err := os.CreateTemp("", "jobflow-staging-")
	if err != nil {
		return nil, err
	}
	buffered := bufio.NewWriterSize(file, 256<<10)
	if err = os.Remove(file.Name()); err == nil {
		err = write(buffered)
	}
	if err == nil {
		err = buffered.Flush()
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return contentOf(file)
}
