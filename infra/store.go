// Package infra declares the two services that jobflow stands on: a store of
// objects and queues of messages. Its sub-packages adapt real ones.
package infra

import (
	"context"
	"errors"
	"io"
	"iter"
	"strings"
	"time"
)

// ErrChanged reports that an object is not at the version a call required.
var ErrChanged = errors.New("changed since it was read")

// Object describes one stored object.
type Object struct {
	// Path is a location: an absolute file path, or s3://bucket/key.
	Path string `json:"path"`
	Size int64  `json:"size"`
	// Version changes whenever the content does.
	Version  string    `json:"version,omitempty"`
	Modified time.Time `json:"-"`
	// Changed is a local file's ChangeTime in nanoseconds. A link or a rename moves it, so it is not in Version.
	Changed int64 `json:"-"`
	// Folder marks a folder, in a shallow listing or from Stat of a local one.
	Folder bool `json:"-"`
	// Link marks a file that is a symbolic link, in a listing or from Stat.
	Link bool `json:"-"`
	// Dangling marks a symbolic link to nothing, in a listing.
	Dangling bool `json:"-"`
	// Token, from Stat, is that of the Upload that became the object, if one did.
	Token string `json:"-"`
}

// Range selects what Open reads. The zero value reads the whole of any version.
type Range struct {
	Offset int64
	// Length is the most to read; 0 reads to the end.
	Length int64
	// Version, if set, makes any other version an ErrChanged.
	Version string
}

// Class is a storage class. Stores without classes ignore it.
type Class string

// The storage classes that jobflow uses. The zero value is Standard.
const (
	Standard Class = ""
	OneZone  Class = "one-zone"
)

// Write holds the conditions and options of one write.
type Write struct {
	// IfAbsent makes an existing object an fs.ErrExist. Of racing writers with
	// different bodies, exactly one succeeds, even when replies are lost.
	IfAbsent bool
	// IfVersion makes any other version, or a missing object, an ErrChanged.
	IfVersion string
	Class     Class
	// Volatile skips the sync, for data that can be made again after a power cut.
	Volatile bool
	// Deferred lets a power cut take a local object away, whole, until the store's next
	// write that is neither this nor Volatile, such as the journal entry that names it.
	Deferred bool
}

// Listing selects what List yields.
type Listing struct {
	// Shallow yields only direct children, sub-folders included.
	Shallow bool
	// NamesOnly lets a store leave out Size, Version and Modified where they cost extra.
	NamesOnly bool
	// After skips the paths up to and including this one.
	After string
	// Markers includes the empty objects, named with a final slash, that stand for folders on S3.
	Markers bool
}

// Admits reports whether a listing of objects on S3 yields this one.
func (l Listing) Admits(object Object) bool {
	return object.Path > l.After && (object.Folder || !strings.HasSuffix(object.Path, "/") || l.Markers && object.Size == 0)
}

// Reader reads objects. A missing object is an fs.ErrNotExist.
type Reader interface {
	// Open reads a range of an object. A body that breaks is resumed, so a read
	// returns every byte or an error. An offset at or past the end reads nothing.
	Open(ctx context.Context, path string, r Range) (io.ReadCloser, Object, error)
	Stat(ctx context.Context, path string) (Object, error)
	// List yields what lies inside a folder (never "folder-old"), in byte order
	// of path. A missing folder yields nothing.
	List(ctx context.Context, folder string, l Listing) iter.Seq2[Object, error]
	// Now is the time by the clock that stamps Object.Modified.
	Now() time.Time
}

// Writer writes objects. An object appears whole or not at all.
type Writer interface {
	Put(ctx context.Context, path string, body []byte, w Write) (Object, error)
	// Create writes an object of any size in bounded memory.
	Create(ctx context.Context, path string, w Write) (Draft, error)
	// Delete removes objects; a missing one is no error. One that names a Version
	// is removed only at that version, else the result is an ErrChanged.
	Delete(ctx context.Context, objects ...Object) error
	// DeleteFolder removes everything inside a folder.
	DeleteFolder(ctx context.Context, folder string) error
}

// Draft is an object being written, by one goroutine.
type Draft interface {
	io.Writer
	// Commit makes the object visible.
	Commit() (Object, error)
	// Discard drops the draft. After Commit it does nothing.
	Discard()
}

// Upload is a fully written object that stays invisible until it is completed.
type Upload struct {
	Path string `json:"path"`
	ID   string `json:"id"`
	Size int64  `json:"size"`
	// Parts holds the tag of each uploaded piece, in order.
	Parts []string `json:"parts,omitempty"`
	// Token marks the object that the upload becomes, so that it can be recognised.
	Token   string    `json:"token,omitempty"`
	Started time.Time `json:"-"`
}

// PendingDraft is an Upload being written, by one goroutine.
type PendingDraft interface {
	io.Writer
	// Hold ends the writing and leaves the upload pending.
	Hold() (Upload, error)
	// Discard aborts the upload. After Hold it does nothing.
	Discard()
}

// Uploader lets one process write an object and another publish it. Only remote
// locations have uploads; a local one is an errors.ErrUnsupported.
type Uploader interface {
	BeginUpload(ctx context.Context, path string) (PendingDraft, error)
	// CopyUpload fills a pending upload from another remote object, on the server.
	CopyUpload(ctx context.Context, path string, from Object) (Upload, error)
	// CompleteUpload publishes an upload. Completing it again succeeds while its
	// object stands. An aborted one is an fs.ErrNotExist.
	CompleteUpload(ctx context.Context, u Upload, w Write) (Object, error)
	// AbortUpload drops an upload; a missing one is no error.
	AbortUpload(ctx context.Context, u Upload) error
	// Uploads yields the pending uploads inside a folder, without Size, Parts or Token.
	Uploads(ctx context.Context, folder string) iter.Seq2[Upload, error]
}

// Store holds objects by location. It is safe for concurrent use, and retries
// passing faults itself: an error from it is worth reporting.
type Store interface {
	Reader
	Writer
	Uploader
}

// rereads bounds how often ReadAll starts over.
const rereads = 20

// ReadAll returns the whole of a small object. If that is replaced while a broken
// body is being resumed, it reads the new version.
func ReadAll(ctx context.Context, store Reader, path string) (data []byte, object Object, err error) {
	for range rereads {
		var body io.ReadCloser
		if body, object, err = store.Open(ctx, path, Range{}); err == nil {
			data, err = io.ReadAll(body)
			body.Close()
		}
		if !errors.Is(err, ErrChanged) {
			break
		}
	}
	return data, object, err
}

// Gather returns all that a listing yields.
func Gather[T Object | Upload](listing iter.Seq2[T, error]) ([]T, error) {
	var all []T
	for item, err := range listing {
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, nil
}

// Span returns how many bytes the range selects from an object of that size.
func (r Range) Span(size int64) int64 {
	rest := max(0, size-r.Offset)
	if r.Length > 0 {
		return min(rest, r.Length)
	}
	return rest
}

// CompareObjects orders objects as listings do: by path, and a file before a folder of the same name.
func CompareObjects(a, b Object) int {
	switch {
	case a.Path != b.Path || a.Folder == b.Folder:
		return strings.Compare(a.Path, b.Path)
	case a.Folder:
		return 1
	}
	return -1
}
