// Package workflow stands in for a CI service, so that tests can run the manual's recipes.
package workflow

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/kubectl-ops/kubectl-ops/test/examples"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// checkout is relative to a package of end-to-end tests.
const checkout = "../../.."

type gitHubWorkflow struct {
	Name string
	Jobs map[string]struct {
		Env   map[string]string
		Steps []struct {
			If, Run string
			Env     map[string]string
		}
	}
}

// Runner has the recipes of one guide.
type Runner struct {
	// Secrets names the file that holds each of the pipeline's secrets.
	Secrets map[string]string

	env       *harness.Env
	workflows map[string]gitHubWorkflow
	// gitLabJobs holds each job's script.
	gitLabJobs map[string]string
}

// New follows the shell examples of a page in docs/guides, and reads its recipes.
func New(e *harness.Env, guide string) *Runner {
	e.T.Helper()
	text, err := os.ReadFile(filepath.Join(checkout, "docs/guides", guide))
	e.Check(err)
	e.Check(os.CopyFS(filepath.Join(e.Dir, "deploy"), os.DirFS(filepath.Join(checkout, "deploy"))))
	found, err := examples.Find(string(text))
	e.Check(err)
	for _, example := range found {
		if !example.Run {
			continue
		}
		// One that fails on purpose may count on the cluster that the manual's own test sets up.
		if result := e.Run("bash", "-ec", example.Script); example.Exit == 0 {
			result.WantExit(0)
		}
	}

	r := &Runner{env: e, workflows: map[string]gitHubWorkflow{}, gitLabJobs: map[string]string{}}
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(text, -1) {
		var workflow gitHubWorkflow
		if e.Check(yaml.Unmarshal(block[1], &workflow)); workflow.Name != "" {
			r.workflows[workflow.Name] = workflow
			continue
		}
		var jobs map[string]struct{ Script string }
		e.Check(yaml.Unmarshal(block[1], &jobs))
		for name, job := range jobs {
			r.gitLabJobs[name] = job.Script
		}
	}
	return r
}

// Install puts a shell script on the jobs' PATH.
func (r *Runner) Install(name, script string) { r.env.WriteProgram(name, "#!/bin/sh\n"+script+"\n") }

// GitLab runs a job's script with these variables, and returns its exit code.
func (r *Runner) GitLab(job string, variables ...string) int {
	r.env.T.Helper()
	if r.gitLabJobs[job] == "" {
		r.env.T.Fatalf("the guide has no job %s", job)
	}
	return r.step(r.gitLabJobs[job], variables).Code
}

// GitHub runs a workflow's steps, and returns the exit code of the first that failed.
// It fails the test if the log would show a token, or a kubeconfig is left behind.
func (r *Runner) GitHub(name string) (code int) {
	r.env.T.Helper()
	var secrets, masks []string
	for secret, file := range r.Secrets {
		secrets = append(secrets, "${{ secrets."+secret+" }}", r.env.ReadFile(file))
	}
	r.env.Run("sh", "-c", ": >variables >summary").WantExit(0)
	job := slices.Collect(maps.Values(r.workflows[name].Jobs))[0]
	for _, step := range job.Steps {
		if step.Run == "" || code != 0 && step.If != "always()" {
			continue
		}
		variables := append(strings.Fields(r.env.ReadFile("variables")), "GITHUB_ENV=variables", "GITHUB_STEP_SUMMARY=summary", "GITHUB_REPOSITORY=example/shop")
		for _, env := range []map[string]string{job.Env, step.Env} {
			for key, value := range env {
				variables = append(variables, key+"="+strings.NewReplacer(secrets...).Replace(value))
			}
		}
		result := r.step(step.Run, variables)
		code = cmp.Or(code, result.Code)
		for line := range strings.Lines(result.Stdout) {
			if value, found := strings.CutPrefix(line, "::add-mask::"); found {
				masks = append(masks, strings.TrimSpace(value), "***")
			} else if strings.Contains(strings.NewReplacer(masks...).Replace(line), "eyJ") {
				r.env.T.Errorf("%s: the log shows a token after %q", name, step.Run)
			}
		}
	}
	r.env.Run("test", "-e", "kubeconfig").WantExit(1)
	return code
}

// Summary is the job summary of the last workflow.
func (r *Runner) Summary() string { return r.env.ReadFile("summary") }

func (r *Runner) step(script string, variables []string) *harness.Result {
	return r.env.WithEnv(variables...).Run("bash", "-ec", "exec 2>&1; PATH=$PWD:$PATH\n"+script)
}
