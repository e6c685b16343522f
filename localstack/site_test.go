package localstack

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/s3store"
	"github.com/jobflow/jobflow/infra/sqsqueue"
	"github.com/jobflow/jobflow/localstack/faultproxy"
	"github.com/jobflow/jobflow/localstack/standin"
)

// patience bounds every wait. It is reached only by a test that fails.
const patience = 3 * time.Minute

// site is one test's world: a folder, a bucket with a root in it, and a proxy through
// which every process of the test reaches S3 and SQS.
type site struct {
	*testing.T
	// dir is where commands start. They also find it in $SITE.
	dir string
	// bucket is s3://NAME. Flow files and arguments may say s3://BUCKET for it.
	bucket string
	root   layout.Root
	proxy  *faultproxy.Proxy
	// server, store and queues bypass the proxy.
	server *standin.Server
	store  infra.Store
	queues infra.Queues
	// env is added to the environment of the processes started from now on.
	env []string
}

// newSite makes the test a parallel one, and gives it a site.
func newSite(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	server := standin.Start(t)
	s := &site{T: t, dir: t.TempDir(), bucket: "s3://" + server.Bucket(t), server: server}
	s.root, s.store, s.queues = layout.Root(s.bucket+"/jobflow"), s3store.New(server.Config()), sqsqueue.New(server.Config())
	s.env = []string{"JOBFLOW_ROOT=" + string(s.root), "SITE=" + s.dir, "USER=tester", "HADOOP_USER_NAME="}
	return s.apart()
}

// apart returns the site with a proxy of its own, to tell some processes' requests from the rest.
func (s *site) apart() *site {
	proxy, proxied := s.server.Proxy(s, 1, faultproxy.Faults{})
	other := s.with(proxied.Env()...)
	other.proxy = proxy
	return other
}

// with returns the site with more NAME=value settings for the processes started through the result.
func (s *site) with(env ...string) *site {
	other := *s
	other.env = append(s.env[:len(s.env):len(s.env)], env...)
	return &other
}

// local returns the site with a fresh local root, so that it runs flows on the local engine.
func (s *site) local() *site { return s.with("JOBFLOW_ROOT=" + s.TempDir()) }

// expand puts the site's bucket in place of s3://BUCKET.
func (s *site) expand(text string) string { return strings.ReplaceAll(text, "s3://BUCKET", s.bucket) }

func (s *site) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// write makes an executable file in the site's folder, or an object if name starts with s3://BUCKET.
func (s *site) write(name, text string) {
	s.Helper()
	name, text = s.expand(name), s.expand(text)
	if infra.IsRemote(name) {
		_, err := s.store.Put(s.Context(), name, []byte(text), infra.Write{})
		s.check(err)
		return
	}
	name = filepath.Join(s.dir, name)
	s.check(os.MkdirAll(filepath.Dir(name), 0o755))
	s.check(os.WriteFile(name, []byte(text), 0o755))
}

// read returns a file in the site's folder, or "" if there is none.
func (s *site) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(s.dir, name))
	return string(data)
}

// objects returns what is inside a folder on S3.
func (s *site) objects(folder string) []infra.Object {
	s.Helper()
	objects, err := infra.Gather(s.store.List(s.Context(), s.expand(folder), infra.Listing{}))
	s.check(err)
	return objects
}

// tree returns the content of every file inside a folder, local or on S3, by relative path.
func (s *site) tree(folder string) map[string]string {
	s.Helper()
	files := map[string]string{}
	if folder = s.expand(folder); infra.IsRemote(folder) {
		for _, object := range s.objects(folder) {
			data, _, err := infra.ReadAll(s.Context(), s.store, object.Path)
			if errors.Is(err, fs.ErrNotExist) {
				continue // A killed process's last request has removed it since the listing.
			}
			s.check(err)
			files[strings.TrimPrefix(object.Path, folder+"/")] = string(data)
		}
		return files
	}
	s.check(fs.WalkDir(os.DirFS(filepath.Join(s.dir, folder)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = s.read(path.Join(folder, name))
		}
		return err
	}))
	return files
}

// await waits until something is so.
func (s *site) await(what string, so func() bool) {
	s.Helper()
	deadline := time.Now().Add(patience)
	for pause := 10 * time.Millisecond; !so(); pause = min(pause+pause/4, 200*time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(pause)
	}
}

// history returns a run as its journal has it now, with its jobs and attempts.
func (s *site) history(id string) *history.Run {
	s.Helper()
	run, _, err := journal.Load(s.Context(), s.store, s.root, id)
	s.check(err)
	return run
}
