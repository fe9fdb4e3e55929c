-- The part of a CloudStack 4.21 database that bears on GPUs. The three GPU tables have every column, in
-- their real order; the others are cut down.
CREATE TABLE version (
  id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY,
  version CHAR(40) NOT NULL UNIQUE, updated DATETIME NOT NULL, step CHAR(32) NOT NULL);

CREATE TABLE configuration (
  name VARCHAR(255) PRIMARY KEY, value VARCHAR(8191), default_value VARCHAR(8191)) CHARSET utf8mb3;

CREATE TABLE domain_details (
  id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY,
  domain_id BIGINT UNSIGNED NOT NULL, name VARCHAR(255) NOT NULL, value VARCHAR(255)) CHARSET utf8mb3;

CREATE TABLE host (
  id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY,
  name VARCHAR(255) NOT NULL, uuid VARCHAR(40) UNIQUE,
  status VARCHAR(32) NOT NULL, type VARCHAR(32) NOT NULL,
  private_ip_address CHAR(40) NOT NULL,
  cluster_id BIGINT UNSIGNED, data_center_id BIGINT UNSIGNED NOT NULL DEFAULT 1,
  hypervisor_type VARCHAR(32), version VARCHAR(40), mgmt_server_id BIGINT UNSIGNED,
  removed DATETIME, resource_state VARCHAR(32) NOT NULL DEFAULT 'Enabled') CHARSET utf8mb3;

CREATE TABLE gpu_card (
  id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY, uuid VARCHAR(40) NOT NULL UNIQUE,
  device_id VARCHAR(4) NOT NULL, device_name VARCHAR(255) NOT NULL, name VARCHAR(255) NOT NULL,
  vendor_name VARCHAR(255) NOT NULL, vendor_id VARCHAR(4) NOT NULL, created DATETIME NOT NULL,
  UNIQUE (vendor_id, device_id));

CREATE TABLE vgpu_profile (
  id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY, uuid VARCHAR(40) NOT NULL UNIQUE,
  name VARCHAR(255) NOT NULL, description VARCHAR(255), card_id BIGINT UNSIGNED NOT NULL,
  video_ram BIGINT UNSIGNED, max_heads BIGINT UNSIGNED,
  max_resolution_x BIGINT UNSIGNED, max_resolution_y BIGINT UNSIGNED,
  max_vgpu_per_pgpu BIGINT UNSIGNED, created DATETIME NOT NULL,
  UNIQUE (name, card_id),
  FOREIGN KEY (card_id) REFERENCES gpu_card (id) ON DELETE CASCADE);

CREATE TABLE service_offering (
  id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY, uuid VARCHAR(40) UNIQUE,
  name VARCHAR(255) NOT NULL, removed DATETIME,
  vgpu_profile_id BIGINT UNSIGNED, gpu_count INT UNSIGNED, gpu_display TINYINT(1) DEFAULT 0,
  FOREIGN KEY (vgpu_profile_id) REFERENCES vgpu_profile (id)) CHARSET utf8mb3;

CREATE TABLE vm_instance (
  id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY,
  name VARCHAR(255) NOT NULL, uuid VARCHAR(40) UNIQUE, instance_name VARCHAR(255) NOT NULL,
  state VARCHAR(32) NOT NULL, host_id BIGINT UNSIGNED, last_host_id BIGINT UNSIGNED,
  vnc_password VARCHAR(255) NOT NULL DEFAULT 'CANARY-vnc-password',
  update_count BIGINT UNSIGNED NOT NULL DEFAULT 0, update_time DATETIME,
  created DATETIME NOT NULL, removed DATETIME, type VARCHAR(32) NOT NULL DEFAULT 'User',
  account_id BIGINT UNSIGNED NOT NULL DEFAULT 2, domain_id BIGINT UNSIGNED NOT NULL DEFAULT 1,
  service_offering_id BIGINT UNSIGNED NOT NULL, hypervisor_type CHAR(32) DEFAULT 'KVM',
  power_state VARCHAR(74) DEFAULT 'PowerUnknown', power_state_update_time DATETIME,
  power_host BIGINT UNSIGNED,
  FOREIGN KEY (host_id) REFERENCES host (id), FOREIGN KEY (last_host_id) REFERENCES host (id),
  FOREIGN KEY (service_offering_id) REFERENCES service_offering (id)) CHARSET utf8mb3;

CREATE TABLE gpu_device (
  id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY, uuid VARCHAR(40) NOT NULL UNIQUE,
  card_id BIGINT UNSIGNED NOT NULL, vgpu_profile_id BIGINT UNSIGNED,
  bus_address VARCHAR(255) NOT NULL, type VARCHAR(32) NOT NULL,
  host_id BIGINT UNSIGNED NOT NULL, vm_id BIGINT UNSIGNED,
  numa_node VARCHAR(255), pci_root VARCHAR(255), parent_gpu_device_id BIGINT UNSIGNED,
  state VARCHAR(32) NOT NULL, managed_state VARCHAR(32) NOT NULL,
  UNIQUE (bus_address, host_id),
  FOREIGN KEY (card_id) REFERENCES gpu_card (id) ON DELETE CASCADE,
  FOREIGN KEY (host_id) REFERENCES host (id) ON DELETE CASCADE,
  FOREIGN KEY (vm_id) REFERENCES vm_instance (id) ON DELETE SET NULL,
  FOREIGN KEY (parent_gpu_device_id) REFERENCES gpu_device (id) ON DELETE SET NULL);
