"""Pull requests and issues on GitHub, Gitea or Forgejo, and GitLab."""
