package cluster

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
)

const (
	// maxStepText is EMR's limit on all of a step's strings, and maxName on a name.
	maxStepText = 10240
	maxName     = 256
	runnerJar   = "command-runner.jar"
	// loader fetches the step's script, which runs the rest of the arguments and stores a report.
	loader       = `script=$(aws s3 cp "$0" -) && eval "$script"`
	storesAtOnce = 16
)

// submission is a job as one EMR step, with all that must be stored before it starts.
type submission struct {
	job    *steps.Job
	number int
	// command is the hadoop-streaming, hadoop jar or spark-submit line, and args what EMR is given.
	command, args []string
	// files and copies hold contents and sources by their new location.
	files  map[string][]byte
	copies map[string]infra.Object
	// attempts is how often a Hadoop task may fail.
	attempts int
	mapOnly  bool
}

// prepare makes no call, and gives the same for the same arguments.
func (e *Engine) prepare(job *steps.Job, inputs []task.File, number int) (*submission, error) {
	// Added steps, and paths that held expressions, were not known when the flow was checked.
	if problems := stepProblems(&job.Step, nil); len(problems) > 0 {
		return nil, problems
	}
	s := &submission{job: job, number: number, files: map[string][]byte{}, copies: map[string]infra.Object{}}
	script := stepScript{Folder: s.at(), WorkDir: "/tmp/jobflow-" + e.config.Run + "-" + job.ID + "-" + strconv.Itoa(number)}
	var err error
	if job.Step.MapReduce != nil {
		err = s.prepareStreaming(inputs, e.queue(job))
	} else {
		err = s.prepareProgram(&script, e.queue(job))
	}
	if err != nil {
		return nil, err
	}
	s.args = []string{"bash", "-c", loader, s.at("step.sh")}
	if whole := slices.Concat(s.args, s.command); fitsStep(whole) {
		s.args = whole
	} else {
		script.Command = s.command
	}
	if _, stored := s.files[s.at(inputsFile)]; stored {
		script.Artifacts = []shipped{{Artifact: steps.Artifact{Name: inputsFile, Copies: []string{s.at(inputsFile)}}}}
	}
	script.OKExit = s.okExit()
	s.files[s.at("step.sh")], err = render("step.sh", script)
	return s, err
}

// queue returns the YARN queue for a job. A cluster without the fair scheduler that jobflow started has only one.
func (e *Engine) queue(job *steps.Job) string {
	if f := e.config.Flow; f.Bootstrap.Scheduler != flow.Fair && f.EMR.Cluster == "" || job.Step.Pool == flow.DefaultPool {
		return ""
	}
	return job.Step.Pool
}

// fitsStep reports whether EMR takes these as a step's arguments.
func fitsStep(args []string) bool {
	text := strings.Join(args, " ")
	return len(runnerJar)+len(text) <= maxStepText && !slices.Contains(args, "") &&
		!strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) || r == unicode.ReplacementChar })
}

// at returns a location in the submission's own folder.
func (s *submission) at(names ...string) string {
	return infra.Join(infra.Join(s.job.Scratch, "emr-"+strconv.Itoa(s.number)), names...)
}

// okExit lists the good exit codes of the step's command. A map-reduce step's own apply to its tasks.
func (s *submission) okExit() []int {
	if step := s.job.Step; step.MapReduce == nil && len(step.OKExit) > 0 {
		return step.OKExit
	}
	return []int{0}
}

// name is unique to the submission.
func (s *submission) name() string {
	return shorten(s.job.Path, fmt.Sprintf(" (%s %s #%d)", s.job.Run, s.job.ID, s.number))
}

// shorten makes a name that EMR takes, and that keeps its suffix.
func shorten(text, suffix string) string {
	text = strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII || unicode.IsControl(r) {
			return '_'
		}
		return r
	}, text)
	return text[:min(len(text), maxName-len(suffix))] + suffix
}

func (s *submission) request(cluster string) AddJobFlowSteps {
	// Steps run side by side, where EMR allows no other action; the coordinator applies on_failure.
	step := Step{Name: s.name(), ActionOnFailure: "CONTINUE"}
	step.HadoopJarStep.Jar, step.HadoopJarStep.Args = runnerJar, s.args
	return AddJobFlowSteps{Cluster: cluster, Steps: []Step{step}}
}

func (s *submission) digest() string {
	hash := sha256.New()
	_, _ = fmt.Fprintf(hash, "%q %q", s.command, s.files)
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// archiveSuffix returns the suffix by which Hadoop knows how to unpack an archive, or "" if it cannot.
func archiveSuffix(source string) string {
	switch strings.ToLower(path.Ext(source)) {
	case ".zip", ".jar", ".whl", ".egg":
		return ".zip"
	case ".gz", ".tgz":
		return ".tgz"
	case ".tar":
		return ".tar"
	}
	return ""
}

// shipped is an artifact as the scripts see it.
type shipped struct {
	steps.Artifact
	// Suffix is set for what is unpacked.
	Suffix string
}

func shipAll(artifacts []steps.Artifact) ([]shipped, error) {
	all := make([]shipped, len(artifacts))
	for i, artifact := range artifacts {
		all[i].Artifact = artifact
		if artifact.Folder {
			all[i].Suffix = ".tar"
		} else if artifact.Unpacked() {
			if all[i].Suffix = archiveSuffix(artifact.Source); all[i].Suffix == "" {
				return nil, fmt.Errorf("%s: %s", artifact.Source, archiveRefusal)
			}
		}
	}
	return all, nil
}

// Stored is where the artifact's bytes are.
func (a shipped) Stored() string {
	if len(a.Copies) == 0 {
		return "" // It was only described, for a preview.
	}
	return a.Copies[0]
}

// Link is the artifact's name in a Hadoop task's folder, which is safe in a list of URIs.
func (a shipped) Link() string { return "jobflow-" + a.SHA256 + a.Suffix }

// Small reports whether a task gets its own copy.
func (a shipped) Small() bool { return !a.Unpacked() && a.Size <= 256<<10 }

func (e *Engine) storeFiles(ctx context.Context, files map[string][]byte, copies map[string]infra.Object) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(storesAtOnce)
	for location, data := range files {
		group.Go(func() error {
			_, err := e.store.Put(ctx, location, data, infra.Write{})
			return err
		})
	}
	for location, source := range copies {
		group.Go(func() error {
			upload, err := e.store.CopyUpload(ctx, location, source)
			if err == nil {
				_, err = e.store.CompleteUpload(ctx, upload, infra.Write{})
			}
			return err
		})
	}
	return group.Wait()
}
