# M87*. A file of changes may also give a name, ra_hours and dec_deg. docs/method.md gives the basis of each value.
jet_angle_deg: 288        # of the approaching jet, east of north
jet_angle_sigma_deg: 10
theta_g_uas: 3.8          # GM/Dc²
theta_g_sigma_uas: 0.4
flux_log_sigma: 0.25      # of the compact flux, about the library's
min_baseline_glambda: 0.1 # shorter baselines see the extended jet
non_closing: 0.02
evpa_sigma_deg: 20        # overall rotation by a Faraday screen
station_errors:
  gain_per_track: 0.1
  gain_per_scan: 0.05
  leakage: 0.062
  ratio_log_amplitude: 0.03
  ratio_phase_deg: 3
stations:
  AA: {leakage: 0.038}
  AP: {leakage: 0.054}
  AZ: {leakage: 0.073}
  SM: {leakage: 0.045}
  LM: {leakage: 0.025, gain_per_track: 0.2, gain_per_scan: 0.3}
  PV: {leakage: 0.104}
