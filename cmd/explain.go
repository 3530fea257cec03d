package cmd

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/node"
)

func explainCommand() *cli.Command {
	return &cli.Command{
		Name:        "explain",
		Usage:       "show a query's fragments, where they run and why",
		ArgsUsage:   "FILE.sql | QUERY",
		Description: "Asks the node. If none is running and none was named, explains what weir run would do.",
		Flags:       clientFlags(sqlFlag(), jsonFlag()),
		Action: func(c *cli.Context) error {
			explanations, err := explain(c)
			if err != nil {
				return err
			}
			if c.Bool("json") {
				return printJSON(explanations)
			}
			return printExplanations(explanations)
		},
	}
}

func explain(c *cli.Context) ([]client.Explanation, error) {
	if name := c.Args().First(); c.NArg() == 1 && !c.IsSet("execute") && !isScript(name) {
		explanation, err := connect(c).ExplainQuery(c.Context, name)
		return []client.Explanation{explanation}, err
	}
	scripts, err := readScripts(c)
	if err != nil {
		return nil, err
	}
	script := scripts[0]
	for _, next := range scripts[1:] {
		script = node.Script{Text: script.Text + "\n;" + next.Text}
	}
	var explanations []client.Explanation
	text, err := sendModules(c, script)
	if err == nil {
		explanations, err = connect(c).Explain(c.Context, text)
	}
	if errors.Is(err, client.ErrNoNode) && !c.IsSet("api") {
		answer, err := node.Explain(c.Context, node.Job{Scripts: scripts, Stdin: os.Stdin})
		if err == nil {
			err = json.Unmarshal(answer, &explanations)
		}
		return explanations, err
	}
	return explanations, inScript(script, err)
}

func isScript(argument string) bool {
	info, err := os.Stat(argument)
	return err == nil && !info.IsDir() || argument == "-" || strings.HasSuffix(strings.ToLower(argument), ".sql")
}

func printExplanations(explanations []client.Explanation) error {
	if len(explanations) == 0 {
		warn("there is no query among the statements")
	}
	var text strings.Builder
	for i, e := range explanations {
		if i > 0 {
			text.WriteString("\n")
		}
		fmt.Fprintln(&text, e.Name)
		for _, fragment := range e.Fragments {
			fmt.Fprintf(&text, "  %s at %s (%s)\n", fragment.Name, strings.Join(fragment.Sites, ", "), fragment.Reason)
			fmt.Fprintf(&text, "    %s\n", strings.ReplaceAll(fragment.Plan, "\n", "\n    "))
		}
		for _, note := range e.Notes {
			fmt.Fprintf(&text, "  note: %s\n", note)
		}
	}
	_, err := fmt.Print(printableLines(text.String()))
	return err
}
