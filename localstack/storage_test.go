package localstack

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/infra"
)

func TestBothEnginesReadAndWriteS3(t *testing.T) {
	s := newSite(t)
	s.fill("in", 3, 2000)
	s.fill("s3://BUCKET/in", 3, 2000)
	s.write("s3://BUCKET/in-old/stray", "stray\t1\n")
	s.write("s3://BUCKET/out-old/part-00000", "kept\n")
	for _, place := range []string{"", "s3://BUCKET/"} {
		s.write(place+"tools/map.awk", `{ print $1 "\t" 2 * $2 }`)
	}
	const text = `steps: [{name: a, files: ['PLACEtools/map.awk'], input: PLACEin, output: PLACEout, if_exists: overwrite,
  split: {max: 100KB}, mapper: awk -f map.awk, reducer: sum, reducers: 2}]`
	s.write("here.yaml", strings.ReplaceAll(text, "PLACE", ""))
	s.write("s3.yaml", strings.ReplaceAll(text, "PLACE", "s3://BUCKET/"))
	want := s.takeAnswer(s.local().run("here.yaml"))
	s.same(want, s.answerIn("s3://BUCKET/out", s.local().run("s3.yaml")))
	s.write("s3://BUCKET/out/part-00000", "to be replaced\n")
	s.with("LC_ALL=C.UTF-8").workers(3)
	s.same(want, s.answerIn("s3://BUCKET/out", s.run("s3.yaml")))
	s.same(want, s.takeAnswer(s.run("here.yaml")))
	s.contains(s.tree("s3://BUCKET/out-old")["part-00000"], "kept")
	s.isTidy()
}

const script = "echo ran\n"

// artifact is where a tier keeps script, under a root.
func artifact(root, tier string) string {
	return fmt.Sprintf("%s/artifacts/%s/%x", root, tier, sha256.Sum256([]byte(script)))
}

func (s *site) writeStaged(staging string) {
	s.write("script.sh", script)
	s.write("flow.yaml", "staging: "+staging+"\nsteps: [{name: a, fleet: default, files: [script.sh], run: sh script.sh}]")
}

func (s *site) s3() *s3.Client {
	return s3.NewFromConfig(s.server.Config(), func(o *s3.Options) { o.UsePathStyle = true })
}

func (s *site) isOneZone(location string) bool {
	s.Helper()
	bucket, key := infra.SplitRemote(location)
	head, err := s.s3().HeadObject(s.Context(), &s3.HeadObjectInput{Bucket: &bucket, Key: &key})
	s.check(err)
	return head.StorageClass == types.StorageClassOnezoneIa
}

// hasOneZone is false of kumo, which forgets storage classes, and of MinIO, which lacks this one.
func (s *site) hasOneZone() bool {
	bucket, key := infra.SplitRemote(s.bucket + "/probe")
	_, err := s.s3().PutObject(s.Context(), &s3.PutObjectInput{Bucket: &bucket, Key: &key, StorageClass: types.StorageClassOnezoneIa})
	return err == nil && s.isOneZone(s.bucket+"/probe")
}

func TestEachTierStagesOnceInItsOwnClass(t *testing.T) {
	s := newSite(t)
	s.worker()
	for tier, replicas := range map[string]string{"one-zone": "", "standard": "", "multi-region": ", replicas: ['s3://BUCKET/west']"} {
		s.writeStaged("{replication: " + tier + replicas + "}")
		s.run("flow.yaml")
		if got, want := s.isOneZone(artifact(string(s.root), tier)), tier == "one-zone" && s.hasOneZone(); got != want {
			t.Errorf("under %s, ONEZONE_IA is %t", tier, got)
		}
		s.proxy.Reset()
		s.run("flow.yaml")
		if again := s.proxy.Count("", "/artifacts/") - s.proxy.Count("HeadObject", "/artifacts/"); again > 0 {
			t.Errorf("under %s, a second run moved an artifact in %d requests", tier, again)
		}
	}
	if copies := s.tree("s3://BUCKET/west"); !maps.Equal(copies, map[string]string{artifact("", "multi-region")[1:]: script}) {
		t.Errorf("the replica holds %q", copies)
	}
}

func TestAWorkerFallsOverToAReplica(t *testing.T) {
	s := newSite(t)
	missing, whole := "s3://"+s.server.Bucket(t)+"/copy", "s3://"+s.server.Bucket(t)+"/copy"
	s.writeStaged(fmt.Sprintf("{replication: multi-region, replicas: [%q, %q]}", missing, whole))
	coordinator := s.start("run", "flow.yaml")
	coordinator.says("no live worker")
	s.write(artifact(string(s.root), "multi-region"), "exit 1  \n")
	s.check(s.store.Delete(s.Context(), infra.Object{Path: artifact(missing, "multi-region")}))
	s.worker()
	coordinator.exits(0)
	s.contains(s.exits(0, "logs", "last").stdout(), "ran")
}

func TestShuffleWritesGrowWithMapsAlone(t *testing.T) {
	s := newSite(t)
	const tasks = 8
	s.fill("s3://BUCKET/in", tasks, 8000)
	s.write("flow.yaml", `
properties: {mapreduce.map.speculative: false}
steps: [{name: a, input: 's3://BUCKET/in', reducer: identity, reducers: 12, output: 's3://BUCKET/out'}]`)
	s.workers(3, "--slots", "1")
	s.run("flow.yaml")
	if writes := s.proxy.Count("PutObject", "/scratch/") + s.proxy.Count("CreateMultipartUpload", "/scratch/"); writes != tasks {
		t.Errorf("%d map tasks made %d writes", tasks, writes)
	}
}

func TestManySmallFilesTakeFewMessages(t *testing.T) {
	s := newSite(t)
	var uploads errgroup.Group
	uploads.SetLimit(8)
	for i := range 5000 {
		uploads.Go(func() error {
			_, err := s.store.Put(s.Context(), fmt.Sprintf("%s/logs/%d/part-%d", s.bucket, i%3, i), []byte("files\t1\n"), infra.Write{})
			return err
		})
	}
	s.check(uploads.Wait())
	s.write("flow.yaml", `steps: [{name: a, input: 's3://BUCKET/logs/*/part-*', reducer: sum, output: out}]`)
	s.workers(3, "--slots", "4")
	s.run("flow.yaml")
	messages := 0
	for _, request := range s.proxy.Log() {
		if request.Matches("", "-tasks-") {
			messages += len(request.Messages)
		}
	}
	if got := s.read("out/part-00000"); messages > 100 || got != "files\t5000\n" {
		t.Errorf("%d messages gave %q", messages, got)
	}
}
