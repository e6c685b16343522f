package stack

import (
	"embed"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"text/template"

	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

const (
	// keepDays is when the bucket drops what gc has not. It bounds a run and its week of resuming.
	keepDays = 90
	// designParameter carries a stack's design. Unlike an output, it can be read in every state.
	designParameter = "Design"
	maxParameter    = 4096
	bucketResource  = "Bucket"
)

//go:embed templates
var templates embed.FS

// design is all that a template is made from.
type design struct {
	ID
	Settings
	// Checksum is the SHA-256 of the machines' binary.
	Checksum string `json:"checksum"`
	// Outside lists the resources that were there before the stack, which uses them as they are.
	Outside []string `json:"outside,omitempty"`
}

func (d design) root() layout.Root { return layout.Root("s3://" + d.Bucket + "/jobflow") }

func (d design) group() string { return d.root().QueuePrefix() + d.Fleet }

func (d design) binaryPath() string { return d.root().Binary(d.Checksum) }

// queues holds the fleet's queue names by resource.
func (d design) queues() map[string]string {
	root := d.root()
	return map[string]string{
		"TaskQueue": root.TaskQueue(d.Fleet), "DetachedQueue": root.DetachedQueue(d.Fleet), "DeadLetterQueue": root.DeadLetterQueue(),
	}
}

// grant is access to a folder of a bucket, or to all of it.
type grant struct {
	Bucket, Objects string
	Write           bool
}

func (d design) grants() []grant {
	var grants []grant
	for i, folder := range slices.Concat(d.Read, d.Write, []string{d.Bucket}) {
		bucket, _ := infra.SplitRemote(folder)
		grants = append(grants, grant{Bucket: bucket, Objects: folder + "/*", Write: i >= len(d.Read)})
	}
	return grants
}

func (d design) image() string {
	if strings.HasPrefix(d.Image, "ami-") {
		return d.Image
	}
	return "resolve:ssm:/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-" + strings.Replace(d.architecture(), "amd64", "x86_64", 1)
}

// view is what the templates read.
type view struct {
	design
	Root                                   layout.Root
	Encoded, Script                        string
	Group, Binary, Failures, ImageID       string
	ScratchKey                             string
	OwnQueues                              map[string]string
	Grants                                 []grant
	OwnBucket, UseSpot, WithEMR            bool
	MachineSlots, KeepDays, HoldForSeconds int
}

func (d design) view() (view, error) {
	encoded, err := task.Encode(d)
	if len(encoded) > maxParameter {
		err = fmt.Errorf("the settings take %d bytes, and a stack holds %d: grant the buckets in one IAM policy, and give it with --policy", len(encoded), maxParameter)
	}
	root := d.root()
	v := view{
		design: d, Root: root, Encoded: string(encoded), Group: d.group(), Binary: d.binaryPath(), ImageID: d.image(),
		Failures: failuresPath(root, d.Fleet), OwnQueues: d.queues(), Grants: d.grants(),
		OwnBucket: !slices.Contains(d.Outside, bucketResource), UseSpot: *d.Spot, WithEMR: *d.EMR,
		MachineSlots: d.slots(), KeepDays: keepDays, HoldForSeconds: int(leavingHold.Seconds()),
	}
	_, v.ScratchKey = infra.SplitRemote(root.Scratch(""))
	for _, resource := range d.Outside {
		delete(v.OwnQueues, resource)
	}
	return v, err
}

// render returns the CloudFormation template, and the value of its one parameter.
func (d design) render() (body, encoded string, err error) {
	v, err := d.view()
	if err != nil {
		return "", "", err
	}
	parsed, err := template.New("").Funcs(template.FuncMap{
		"quote": func(text string) (string, error) {
			quoted, err := json.Marshal(text)
			return string(quoted), err
		},
	}).ParseFS(templates, "templates/*")
	if err != nil {
		return "", "", err
	}
	var script, whole strings.Builder
	if err := parsed.ExecuteTemplate(&script, "machine.sh", v); err != nil {
		return "", "", err
	}
	v.Script = strings.ReplaceAll(strings.TrimSpace(script.String()), "\n", "\n            ")
	err = parsed.ExecuteTemplate(&whole, "stack.yaml", v)
	return whole.String(), v.Encoded, err
}
