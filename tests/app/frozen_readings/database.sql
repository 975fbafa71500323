BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE aliases (
	alias TEXT NOT NULL, 
	model_id TEXT NOT NULL, 
	history JSON NOT NULL, 
	PRIMARY KEY (alias), 
	FOREIGN KEY(model_id) REFERENCES models (id)
);
INSERT INTO "aliases" VALUES('combining_accent','bce0d5b652dc2c6d6ed12fdc','[{"model_id":"bce0d5b652dc2c6d6ed12fdc","set_at":"2026-12-29T23:05:19.542Z"}]');
INSERT INTO "aliases" VALUES('dask_index','67970021bbcd92af388b8722','[{"model_id":"67970021bbcd92af388b8722","set_at":"2026-12-29T23:05:19.635Z"}]');
INSERT INTO "aliases" VALUES('durations_and_merged_cells','0bb64bb8027c9257c3b8f549','[{"model_id":"0bb64bb8027c9257c3b8f549","set_at":"2026-12-29T23:05:19.713Z"}]');
INSERT INTO "aliases" VALUES('line_break','95a352d0579e7cefe4910ef1','[{"model_id":"95a352d0579e7cefe4910ef1","set_at":"2026-12-29T23:05:19.767Z"}]');
INSERT INTO "aliases" VALUES('periods','f3840b9561481fca3a94f4ce','[{"model_id":"f3840b9561481fca3a94f4ce","set_at":"2026-12-29T23:05:19.819Z"}]');
INSERT INTO "aliases" VALUES('truth_column','3194cc6c5eeaa2cbd289a57d','[{"model_id":"3194cc6c5eeaa2cbd289a57d","set_at":"2026-12-29T23:05:19.867Z"}]');
INSERT INTO "aliases" VALUES('truth_target','40d1eff4eaf37469977e99f8','[{"model_id":"40d1eff4eaf37469977e99f8","set_at":"2026-12-29T23:05:19.924Z"}]');
INSERT INTO "aliases" VALUES('units','00d01e8c2a3e5fcbe77cd891','[{"model_id":"00d01e8c2a3e5fcbe77cd891","set_at":"2026-12-29T23:05:19.975Z"}]');
CREATE TABLE events (
	position INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	model_id TEXT NOT NULL, 
	written_at DOUBLE NOT NULL, 
	rounds JSON NOT NULL, 
	FOREIGN KEY(model_id) REFERENCES models (id) ON DELETE CASCADE
);
INSERT INTO "events" VALUES(1,'bce0d5b652dc2c6d6ed12fdc',1.79858551950672245021e+09,'[{"fraction":0.5,"seconds_left":null,"stage":"training","round":0,"train_loss":0.31326168751822236,"validation_loss":null},{"fraction":1.0,"seconds_left":0.0,"stage":"training","round":1,"train_loss":0.1702836908344061,"validation_loss":null}]');
INSERT INTO "events" VALUES(2,'67970021bbcd92af388b8722',1.79858551960950803754e+09,'[{"fraction":0.5,"seconds_left":null,"stage":"training","round":0,"train_loss":3.365743479035006,"validation_loss":null},{"fraction":1.0,"seconds_left":0.0,"stage":"training","round":1,"train_loss":1.8058066064781138,"validation_loss":null}]');
INSERT INTO "events" VALUES(3,'0bb64bb8027c9257c3b8f549',1.79858551968875050551e+09,'[{"fraction":0.5,"seconds_left":null,"stage":"training","round":0,"train_loss":5.6774315642433475,"validation_loss":null},{"fraction":1.0,"seconds_left":0.0,"stage":"training","round":1,"train_loss":2.959701946476903,"validation_loss":null}]');
INSERT INTO "events" VALUES(4,'95a352d0579e7cefe4910ef1',1.79858551975037288662e+09,'[{"fraction":0.5,"seconds_left":null,"stage":"training","round":0,"train_loss":6.313719629153289,"validation_loss":null},{"fraction":1.0,"seconds_left":0.0,"stage":"training","round":1,"train_loss":3.212497297880402,"validation_loss":null}]');
INSERT INTO "events" VALUES(5,'f3840b9561481fca3a94f4ce',1.79858551979782724378e+09,'[{"fraction":0.5,"seconds_left":null,"stage":"training","round":0,"train_loss":3.1338042642556134,"validation_loss":null},{"fraction":1.0,"seconds_left":0.0,"stage":"training","round":1,"train_loss":1.5691691007239046,"validation_loss":null}]');
INSERT INTO "events" VALUES(6,'3194cc6c5eeaa2cbd289a57d',1.79858551984923624987e+09,'[{"fraction":0.5,"seconds_left":null,"stage":"training","round":0,"train_loss":12.404356313632544,"validation_loss":null},{"fraction":1.0,"seconds_left":0.0,"stage":"training","round":1,"train_loss":12.362297071697027,"validation_loss":null}]');
INSERT INTO "events" VALUES(7,'40d1eff4eaf37469977e99f8',1.79858551990572643284e+09,'[{"fraction":0.5,"seconds_left":null,"stage":"training","round":0,"train_loss":0.26434613173110033,"validation_loss":null},{"fraction":1.0,"seconds_left":0.0,"stage":"training","round":1,"train_loss":0.14521807749537544,"validation_loss":null}]');
INSERT INTO "events" VALUES(8,'00d01e8c2a3e5fcbe77cd891',1.79858551995559239394e+09,'[{"fraction":0.5,"seconds_left":null,"stage":"training","round":0,"train_loss":6.317815418850622,"validation_loss":null},{"fraction":1.0,"seconds_left":0.0,"stage":"training","round":1,"train_loss":3.6081107995274575,"validation_loss":null}]');
CREATE TABLE models (
	position INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	id TEXT NOT NULL, 
	name TEXT, 
	status TEXT NOT NULL, 
	created_at TEXT NOT NULL, 
	description JSON NOT NULL, 
	error JSON, 
	checksum TEXT, 
	idempotency_key TEXT, 
	request_digest TEXT, 
	request_id TEXT, 
	holder TEXT, 
	lease_until DOUBLE, 
	attempts INTEGER NOT NULL, 
	progress JSON, 
	UNIQUE (id), 
	UNIQUE (idempotency_key)
);
INSERT INTO "models" VALUES(1,'bce0d5b652dc2c6d6ed12fdc',NULL,'ready','2026-12-29T23:05:19.485Z','{"tags":[],"mode":"plain","task":"binary","target":"y","params":{"n_estimators":2,"learning_rate":0.5,"max_leaves":6},"classes":["thé","wine"],"features":[{"name":"place","type":"category","levels":["bar","café"],"has_missing":false}],"offset":null,"chosen":{"loss":"log_loss","max_depth":null,"min_samples_leaf":1,"l2_regularization":0.0,"subsample":1.0,"colsample":1.0,"max_bins":255,"init":"mean","early_stopping_rounds":null},"n_rows":24,"n_rounds":2,"n_trees":2,"base_value":0.0,"link":"logit","threshold":0.5,"quantiles":null,"has_intervals":false,"has_trace":false,"metrics":{"train":{"log_loss":0.17028369083440623,"accuracy":1.0,"brier":0.02451557074130709,"auc":1.0,"confusion_matrix":[[12,0],[0,12]]},"validation":null},"provenance":{"version":"0.2.0","data_sha256":"a0d7cfcd30cc87f76f37a62ff0195a10b046840d4e73bd4e9cf51d0a1c34dc50","options":{"target":"y","params":{"n_estimators":2,"learning_rate":0.5,"max_leaves":6}},"fingerprint":"b80bb890cbb0a9245695f0325f605e1cbba77b6562d14f8815aecca16f489ba8"},"warnings":[]}',NULL,'5b9d83b31e8cd7e70b71b6e731e248ed85c93f1d32a92996eeefb8ba05761ef4',NULL,'0bf750fd306e2cd2825137f1e7a09fcf48ee47716dfa8bbe9949e263a5d46b7c','ecb2230742f3-2a2',NULL,NULL,1,'null');
INSERT INTO "models" VALUES(2,'67970021bbcd92af388b8722',NULL,'ready','2026-12-29T23:05:19.571Z','{"tags":[],"mode":"plain","task":"regression","target":"y","params":{"n_estimators":2,"learning_rate":0.5,"max_leaves":6},"classes":null,"features":[{"name":"x","type":"number","range":[0.0,1.0],"has_missing":false},{"name":"__null_dask_index__","type":"number","range":[0.0,47.0],"has_missing":false}],"offset":null,"chosen":{"loss":"squared_error","max_depth":null,"min_samples_leaf":1,"l2_regularization":0.0,"subsample":1.0,"colsample":1.0,"max_bins":255,"init":"mean","early_stopping_rounds":null},"n_rows":24,"n_rounds":2,"n_trees":2,"base_value":10.15,"link":"identity","threshold":null,"quantiles":null,"has_intervals":false,"has_trace":false,"metrics":{"train":{"rmse":1.805806606478114,"mae":1.509027777777778,"r2":0.9216670003002702},"validation":null},"provenance":{"version":"0.2.0","data_sha256":"dec24190e352af62360736a90f7db92f867e1112acfbaeb96a411073f1f7966c","options":{"target":"y","params":{"n_estimators":2,"learning_rate":0.5,"max_leaves":6}},"fingerprint":"622da35eb03a1e8e01a434308890e60ffa373ec9f769a674ee7d518d89b2d9ca"},"warnings":[]}',NULL,'ce5685009b7a0386e2190235d1963cab7e490908de8738585ee6d5910ce26c61',NULL,'637af22e1e1b7ccf07efc3359e54221ba8e12080eac47e753e72924ca3bfec26','ecb2230742f3-2a5',NULL,NULL,1,'null');
INSERT INTO "models" VALUES(3,'0bb64bb8027c9257c3b8f549',NULL,'ready','2026-12-29T23:05:19.665Z','{"tags":[],"mode":"plain","task":"regression","target":"y","params":{"n_estimators":2,"learning_rate":0.5,"max_leaves":6},"classes":null,"features":[{"name":"took","type":"category","levels":["1 day, 6:00:00","1:30:00","2 days, 2:00:00","7:00:00"],"has_missing":false},{"name":"team","type":"category","levels":["a","b","c"],"has_missing":true}],"offset":null,"chosen":{"loss":"squared_error","max_depth":null,"min_samples_leaf":1,"l2_regularization":0.0,"subsample":1.0,"colsample":1.0,"max_bins":255,"init":"mean","early_stopping_rounds":null},"n_rows":24,"n_rounds":2,"n_trees":2,"base_value":20.150000000000002,"link":"identity","threshold":null,"quantiles":null,"has_intervals":false,"has_trace":false,"metrics":{"train":{"rmse":2.9597019464769034,"mae":2.6127604166666676,"r2":0.9304659981189018},"validation":null},"provenance":{"version":"0.2.0","data_sha256":"cacc58eb189dbdfa4268ff7b5c00fab7eade86487a565f4346e76bfa59ad1b21","options":{"target":"y","params":{"n_estimators":2,"learning_rate":0.5,"max_leaves":6}},"fingerprint":"34202b0bc6ea3cdec92ab0da9e16e7418c6277c6f84687b912e86b1d2b091161"},"warnings":[]}',NULL,'f47c74f7d4dfc3df5a47faa32696d62ea56df07ffaf78e788df25dd22db82644',NULL,'4e1b24d2dd8268babd4fac0655a13343cc887794e9f6aefb89605d68984559b6','ecb2230742f3-2a8',NULL,NULL,1,'null');
INSERT INTO "models" VALUES(4,'95a352d0579e7cefe4910ef1',NULL,'ready','2026-12-29T23:05:19.734Z','{"tags":[],"mode":"plain","task":"regression","target":"y","params":{"n_estimators":2,"learning_rate":0.5,"max_leaves":6},"classes":null,"features":[{"name":"note","type":"category","levels":["a\nb","c","d"],"has_missing":false}],"offset":null,"chosen":{"loss":"squared_error","max_depth":null,"min_samples_leaf":1,"l2_regularization":0.0,"subsample":1.0,"colsample":1.0,"max_bins":255,"init":"mean","early_stopping_rounds":null},"n_rows":24,"n_rounds":2,"n_trees":2,"base_value":24.48333333333333,"link":"identity","threshold":null,"quantiles":null,"has_intervals":false,"has_trace":false,"metrics":{"train":{"rmse":3.212497297880401,"mae":2.8124999999999987,"r2":0.9346970163026762},"validation":null},"provenance":{"version":"0.2.0","data_sha256":"b4b3d9875302a08bb9dafa39cfa8b10f9162ae36fefd6459cd9fbf0f9db2f42b","options":{"target":"y","params":{"n_estimators":2,"learning_rate":0.5,"max_leaves":6}},"fingerprint":"d3949fe6612083ebbc4a7ad3dd2aabcb375e076c591a3e3b8755c82f9590e3d6"},"warnings":[]}',NULL,'de4c5372a68e15651a50122a75376a2738f5e19f9bf0e3b0e71caebeaa8f9a53',NULL,'d28ffcee8eb178c7f3b3d4588df3646e2f8a9ac256893ca624f1b38c95a243f5','ecb2230742f3-2ab',NULL,NULL,1,'null');
INSERT INTO "models" VALUES(5,'f3840b9561481fca3a94f4ce',NULL,'ready','2026-12-29T23:05:19.782Z','{"tags":[],"mode":"plain","task":"regression","target":"y","params":{"n_estimators":2,"learning_rate":0.5,"max_leaves":6},"classes":null,"features":[{"name":"month","type":"number","range":[600.0,623.0],"has_missing":false}],"offset":null,"chosen":{"loss":"squared_error","max_depth":null,"min_samples_leaf":1,"l2_regularization":0.0,"subsample":1.0,"colsample":1.0,"max_bins":255,"init":"mean","early_stopping_rounds":null},"n_rows":24,"n_rounds":2,"n_trees":2,"base_value":8.65,"link":"identity","threshold":null,"quantiles":null,"has_intervals":false,"has_trace":false,"metrics":{"train":{"rmse":1.5691691007239046,"mae":1.3999999999999997,"r2":0.9372331386086032},"validation":null},"provenance":{"version":"0.2.0","data_sha256":"39efe1348c0dca767e485629544c5deed2432043f658b69dd8039fadf9f6e56f","options":{"target":"y","params":{"n_estimators":2,"learning_rate":0.5,"max_leaves":6}},"fingerprint":"914e4924153f1f67c9020c50307cff8f42cc92bd9c649f0e96bd7b91772d576f"},"warnings":[]}',NULL,'718770d1a418cbbdec2f098139da0040a5916cb4e3ad9d4ac01759fb72f08359',NULL,'ba29940f617e976239d7be4ff1bda567832db7bab4be5b7856105ba8d47f49cc','ecb2230742f3-2ae',NULL,NULL,1,'null');
INSERT INTO "models" VALUES(6,'3194cc6c5eeaa2cbd289a57d',NULL,'ready','2026-12-29T23:05:19.834Z','{"tags":[],"mode":"plain","task":"regression","target":"y","params":{"n_estimators":2,"learning_rate":0.5,"max_leaves":6},"classes":null,"features":[{"name":"answer","type":"category","levels":["N","T"],"has_missing":false}],"offset":null,"chosen":{"loss":"squared_error","max_depth":null,"min_samples_leaf":1,"l2_regularization":0.0,"subsample":1.0,"colsample":1.0,"max_bins":255,"init":"mean","early_stopping_rounds":null},"n_rows":24,"n_rounds":2,"n_trees":2,"base_value":24.48333333333333,"link":"identity","threshold":null,"quantiles":null,"has_intervals":false,"has_trace":false,"metrics":{"train":{"rmse":12.362297071697027,"mae":10.362499999999999,"r2":0.03295689238476096},"validation":null},"provenance":{"version":"0.2.0","data_sha256":"2ef94518237d21f4d96e22712b98ee7f4652b7fff4eb3dc3253ecbbfd7c72478","options":{"target":"y","params":{"n_estimators":2,"learning_rate":0.5,"max_leaves":6}},"fingerprint":"5a00af3bafa0cb5987028cbcf5fc221968a4cc1d2489bdd9cbc5b13e319d1d08"},"warnings":[]}',NULL,'66f71cab29a164e27ad412a84c16c3f3b0f5295e2bc83089ad98a5f13536d8fe',NULL,'d40e3c712fbf74ce1f4dd70697229dc175a07fcdb91edac71c15ce86415e37a0','ecb2230742f3-2b1',NULL,NULL,1,'null');
INSERT INTO "models" VALUES(7,'40d1eff4eaf37469977e99f8',NULL,'ready','2026-12-29T23:05:19.887Z','{"tags":[],"mode":"plain","task":"binary","target":"y","params":{"n_estimators":2,"learning_rate":0.5,"max_leaves":6},"classes":["F","T"],"features":[{"name":"x","type":"number","range":[0.0,5.0],"has_missing":false}],"offset":null,"chosen":{"loss":"log_loss","max_depth":null,"min_samples_leaf":1,"l2_regularization":0.0,"subsample":1.0,"colsample":1.0,"max_bins":255,"init":"mean","early_stopping_rounds":null},"n_rows":24,"n_rounds":2,"n_trees":2,"base_value":-0.6931471805599454,"link":"logit","threshold":0.5,"quantiles":null,"has_intervals":false,"has_trace":false,"metrics":{"train":{"log_loss":0.14521807749537538,"accuracy":1.0,"brier":0.01906174975171632,"auc":1.0,"confusion_matrix":[[16,0],[0,8]]},"validation":null},"provenance":{"version":"0.2.0","data_sha256":"c7ce8f6f2cd1b1b88cf0a79e5c46c92d6db1a71abdd5aab8894b68621b5f58db","options":{"target":"y","params":{"n_estimators":2,"learning_rate":0.5,"max_leaves":6}},"fingerprint":"ac6a72ce14e6ca27f90321d6958104e9534c465ee0f621346240dd42df9e1ecd"},"warnings":[]}',NULL,'92c151332fb2a7fa9628cfe06f95ea9a2b1de1d753bf6885c40c91d865487008',NULL,'24fef1fc65856e3c895f935dc442f495f4d7647cbb0f65f04bed0c30c1b62e95','ecb2230742f3-2b4',NULL,NULL,1,'null');
INSERT INTO "models" VALUES(8,'00d01e8c2a3e5fcbe77cd891',NULL,'ready','2026-12-29T23:05:19.942Z','{"tags":[],"mode":"plain","task":"regression","target":"y","params":{"n_estimators":2,"learning_rate":0.5,"max_leaves":6},"classes":null,"features":[{"name":"distance","type":"category","levels":["12.5 km","3.25 km","40 km","8 km"],"has_missing":false},{"name":"flat","type":"category","levels":["1 RK","2 BHK","3 BHK"],"has_missing":false}],"offset":null,"chosen":{"loss":"squared_error","max_depth":null,"min_samples_leaf":1,"l2_regularization":0.0,"subsample":1.0,"colsample":1.0,"max_bins":255,"init":"mean","early_stopping_rounds":null},"n_rows":24,"n_rounds":2,"n_trees":2,"base_value":20.150000000000002,"link":"identity","threshold":null,"quantiles":null,"has_intervals":false,"has_trace":false,"metrics":{"train":{"rmse":3.6081107995274566,"mae":3.0104166666666656,"r2":0.9064625557584649},"validation":null},"provenance":{"version":"0.2.0","data_sha256":"0e1eab48b27af51977159949e7030fea3a54aa5ca9f9b53e60191c619428ab2b","options":{"target":"y","params":{"n_estimators":2,"learning_rate":0.5,"max_leaves":6}},"fingerprint":"5026c28f0bc53a814d9c5c853fe43b93c803d5757bc03dccda1d86502eb1f816"},"warnings":[]}',NULL,'6b130f8c4cdfb893f94ce3849595033668c7278c6f263612c54476e5759fc01b',NULL,'0917628c2a6dd10c549b9d6e8e21b3501122c405e1d20d3f511bf279a40e006c','ecb2230742f3-2b7',NULL,NULL,1,'null');
CREATE TABLE state (
	revision BIGINT NOT NULL
);
INSERT INTO "state" VALUES(8);
CREATE TABLE tags (
	model_id TEXT NOT NULL, 
	tag TEXT NOT NULL, 
	PRIMARY KEY (model_id, tag), 
	FOREIGN KEY(model_id) REFERENCES models (id) ON DELETE CASCADE
);
CREATE INDEX ix_models_name ON models (name);
CREATE INDEX ix_models_status ON models (status);
CREATE INDEX ix_tags_tag ON tags (tag);
CREATE INDEX ix_events_model_id ON events (model_id);
CREATE INDEX ix_aliases_model_id ON aliases (model_id);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('models',8);
INSERT INTO "sqlite_sequence" VALUES('events',8);
COMMIT;
