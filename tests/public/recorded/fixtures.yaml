cluster: {scope: function}
control_plane: {scope: session}
control_plane_options: {scope: session}
sweep: {scope: function}
